"""A stand-in for NVIDIA's driver, backed by the emulator. Its times measure nothing.

It lies below the real `cuda-bindings`, as libcuda.so.1, so that every call is marshalled as on a
GPU. Its checks and error codes follow the driver API's documentation. The environment sets it up:

    STAND_IN_SM      the GPU's target, as a number; 0 for no GPU
    STAND_IN_NOISE   the spread of its times, as a share of them
    STAND_IN_QUIRK   what happens to any cubin beside the first: refuse, differ, hang or crash
"""

import ctypes
import os
import random
import time
import traceback
from ctypes import c_char_p as text
from ctypes import c_int, c_size_t, c_uint
from ctypes import c_uint64 as word
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from sassopt.binary.load import load_module
from sassopt.emulator.link import needed_pieces
from sassopt.errors import Fault
from sassopt.inputs.arguments import Argument
from sassopt.inputs.launch import Launch
from sassopt.inputs.samplers import Sampler
from sassopt.pipeline.program import run_launch

NAME = "a stand-in, not a GPU"
INVALID_VALUE, NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 1, 3, 100, 101
INVALID_IMAGE, INVALID_CONTEXT, NO_BINARY_FOR_GPU, INVALID_HANDLE = 200, 201, 209, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, UNKNOWN = 500, 600, 700, 999
_SM = int(os.environ.get("STAND_IN_SM", "90"))
_ATTRIBUTES = {16: 1, 38: 4096, 75: _SM // 10, 76: _SM % 10}  # SMs, L2 and compute capability
_DTYPES = {1: "u1", 2: "u2", 3: "u4", 8: "i1", 9: "i2", 10: "i4", 0x10: "f2", 0x20: "f4"}
_HOST, _ARRAY, _SURFACE_LDST, _MAX_DYNAMIC_SHARED = 1, 3, 2, 8
_CYCLES_A_MILLISECOND = 1e5

_functions = {}
_handles = {}  # modules, kernels, arrays, images and events
_memory = {}  # by address
_ids = count(0x5A5A_0000_0000, 1 << 32)  # no scalar in a test looks like one
_state = SimpleNamespace(ready=False, context=False, sticky=0, pending=None, clock=0, first=None)
_noise = random.Random(0)
_runs = {}


class Refusal(Exception):
    pass


@dataclass
class Module:
    cubin: bytes
    variables: dict = field(default_factory=dict)  # addresses, by symbol


def address_of(name):
    return ctypes.cast(_functions.get(name), ctypes.c_void_p).value or 0


def _require(condition, code=INVALID_VALUE):
    if not condition:
        raise Refusal(code)


def _api(*types, needs="context"):
    """A function that returns results gives them through its first arguments."""

    def register(body):
        def entry(*arguments):
            try:
                _require(_state.ready or not needs, NOT_INITIALIZED)
                _require(_state.context or needs != "context", INVALID_CONTEXT)
                _require(not _state.sticky, _state.sticky)
                outputs = [a for a in arguments if isinstance(a, ctypes._Pointer)]
                results = body(*arguments[len(outputs) :])
                for output, result in zip(outputs, results or (), strict=True):
                    output[0] = result
            except Refusal as refusal:
                return refusal.args[0]
            except Exception:
                traceback.print_exc()
                return UNKNOWN
            return 0

        _functions[body.__name__] = ctypes.CFUNCTYPE(c_int, *types)(entry)

    return register


def _out(kind=word):
    return ctypes.POINTER(kind)


def _new(thing, table=_handles):
    table[handle := next(_ids)] = thing
    return [handle]


def _get(handle):
    _require(handle in _handles, INVALID_HANDLE)
    return _handles[handle]


def _host(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def _device(address, size):
    _require(address in _memory and size <= len(_memory[address]))
    return _memory[address][:size]


def _struct(name, address):
    from cuda.bindings import driver

    return getattr(driver, name)(_ptr=address)


@_api(c_uint, needs=None)
def cuInit(flags):
    _require(not flags)
    _require(_SM, NO_DEVICE)
    _state.ready = True


@_api(_out(c_int), needs=None)
def cuDriverGetVersion():
    return [13000]


@_api(_out(c_int), c_int, needs="init")
def cuDeviceGet(ordinal):
    _require(ordinal == 0, INVALID_DEVICE)
    return [0]


@_api(word, c_int, c_int, needs="init")
def cuDeviceGetName(name, length, device):
    ctypes.memmove(name, NAME.encode().ljust(length - 1, b"\0") + b"?", length)


@_api(_out(c_int), c_int, c_int, needs="init")
def cuDeviceGetAttribute(attribute, device):
    return [_ATTRIBUTES[attribute]]


@_api(_out(), c_int, needs="init")
def cuDevicePrimaryCtxRetain(device):
    return _new("context")


@_api(word, needs="init")
def cuCtxSetCurrent(context):
    _state.context = _get(context) == "context"


@_api()
def cuCtxSynchronize():
    """A kernel's fault shows only here, and from then on in every call."""
    pending, _state.pending = _state.pending, None
    if pending == "hang":
        time.sleep(600)
    _state.sticky = ILLEGAL_ADDRESS * (pending == "fault")
    _require(not _state.sticky, _state.sticky)


@_api(_out(), c_size_t)
def cuMemAlloc(size):
    _require(size)
    return _new(np.full(size, 0xCD, np.uint8), _memory)


@_api(word)
def cuMemFree(address):
    _require(_memory.pop(address, None) is not None)


@_api(word, word, c_size_t)
def cuMemcpyHtoD(to, source, size):
    _device(to, size)[:] = _host(source, size)


@_api(word, word, c_size_t)
def cuMemcpyDtoH(to, source, size):
    _host(to, size)[:] = _device(source, size)


@_api(word, word, c_size_t)
def cuMemcpyDtoD(to, source, size):
    _device(to, size)[:] = _device(source, size)


@_api(word, ctypes.c_uint8, c_size_t)
def cuMemsetD8(to, value, size):
    _device(to, size)[:] = value


@_api(_out(), word)
def cuArray3DCreate(address):
    shape = _struct("CUDA_ARRAY3D_DESCRIPTOR", address)
    _require(shape.Width and not shape.Depth and shape.NumChannels in (1, 2, 4))
    size = shape.Height or 1, shape.Width, shape.NumChannels
    return _new((np.zeros(size, _DTYPES[int(shape.Format)]), shape.Flags))


@_api(word)
def cuMemcpy2D(address):
    copy = _struct("CUDA_MEMCPY2D", address)
    upload = (int(copy.srcMemoryType), int(copy.dstMemoryType)) == (_HOST, _ARRAY)
    _require(upload or (int(copy.srcMemoryType), int(copy.dstMemoryType)) == (_ARRAY, _HOST))
    image, _ = _get(int(copy.dstArray if upload else copy.srcArray))
    rows = image.reshape(len(image), -1).view(np.uint8)
    _require((copy.Height, copy.WidthInBytes) == rows.shape)
    _require((copy.srcPitch if upload else copy.dstPitch) == copy.WidthInBytes)
    host = _host(copy.srcHost if upload else copy.dstHost, rows.size).reshape(rows.shape)
    np.copyto(*((rows, host) if upload else (host, rows)))


def _resource(address):
    resource = _struct("CUDA_RESOURCE_DESC", address)
    _require(int(resource.resType) == 0 and not resource.flags)
    return _get(int(resource.res.array.hArray))


@_api(_out(), word, word, word)
def cuTexObjectCreate(resource, description, view):
    (image, _), given = _resource(resource), _struct("CUDA_TEXTURE_DESC", description)
    modes = tuple(("wrap", "clamp", "mirror", "border")[int(m)] for m in given.addressMode[:2])
    promoted = image.dtype.kind != "f" and image.itemsize < 4 and not given.flags & 1
    read = "normalized" if promoted else "element"
    sampler = Sampler(
        ("point", "linear")[int(given.filterMode)], modes, bool(given.flags & 2), read
    )
    return _new(Argument("", "texture", image, sampler=sampler))


@_api(_out(), word)
def cuSurfObjectCreate(resource):
    image, flags = _resource(resource)
    _require(flags & _SURFACE_LDST)
    return _new(Argument("", "surface", image))


@_api(_out(), word)
def cuModuleLoadData(image):
    _require(bytes(_host(image, 4)) == b"\x7fELF", INVALID_IMAGE)
    header = _host(image, 64)
    segments, sections = map(int, header[32:48].view("<u8"))
    size, number, section_size, section_count = map(int, header[54:62].view("<u2"))
    end = max(segments + size * number, sections + section_size * section_count)
    module = Module(bytes(_host(image, end)))
    if not any(isinstance(other, Module) for other in _handles.values()):
        _state.first = module.cubin
    _require(_quirk(module) != "refuse", INVALID_IMAGE)
    for function in _kernels(module.cubin).values():
        sm = int(function.target.name.strip("sm_af"))
        _require(sm // 10 == _SM // 10 and sm <= _SM, NO_BINARY_FOR_GPU)
        for variable, data in _variables(function):
            content = data[variable.offset :][: variable.size].ljust(variable.size, b"\0")
            (module.variables[variable.name],) = _new(np.array(list(content), np.uint8), _memory)
    return _new(module)


def _quirk(module):
    return module.cubin != _state.first and os.environ.get("STAND_IN_QUIRK")


@cache
def _kernels(cubin):
    return {function.name: function for function in load_module(cubin).functions}


def _variables(function):
    yield from ((variable, function.constants[3]) for variable in function.variables)
    yield from ((v, p.data) for p in needed_pieces(function).values() for v in p.variables)


@_api(_out(), word, text)
def cuModuleGetFunction(handle, name):
    module = _get(handle)
    _require(function := _kernels(module.cubin).get(name.decode()), NOT_FOUND)
    dynamic = 48 * 1024 - function.shared_bytes
    return _new(SimpleNamespace(module=module, function=function, dynamic_shared=dynamic))


@_api(_out(), _out(c_size_t), word, text)
def cuModuleGetGlobal(handle, name):
    address = _get(handle).variables.get(name.decode())
    _require(address and not name.startswith(b"$"), NOT_FOUND)
    return address, len(_memory[address])


@_api(word, c_int, c_int)
def cuFuncSetAttribute(handle, attribute, value):
    kernel = _get(handle)
    _require(
        attribute == _MAX_DYNAMIC_SHARED and value <= kernel.function.target.machine.shared_bytes
    )
    kernel.dynamic_shared = value


@_api(word, *[c_uint] * 7, word, word, word)
def cuLaunchKernel(handle, *arguments):
    kernel, (shared, stream, pointers, extra) = _get(handle), arguments[6:]
    function, module = kernel.function, kernel.module
    _require(shared <= kernel.dynamic_shared and not stream and not extra)
    _require(pointers or not function.parameters)
    _state.pending = _quirk(module) or None
    if _state.pending == "crash":
        os._exit(7)
    places = {}  # where each array of the launch goes back to
    values = (
        _argument(_host(word.from_address(pointers + 8 * n).value, p.size), places)
        for n, p in enumerate(function.parameters)
    )
    held = {
        v.name: _argument(_memory[module.variables[v.name]], places, v.name)
        for v, _ in _variables(function)
    }
    constants = tuple(held.pop(variable.name) for variable in function.variables)
    shape = arguments[:3], arguments[3:6], shared
    launch = Launch(Path(), "", *shape, tuple(values), constants, variables=tuple(held.values()))
    try:
        _finish(_emulated(kernel, launch), module, places)
    except Fault:
        _state.pending = "fault"


def _argument(content, places, name=""):
    """A struct, with an array wherever the bytes hold an address or a handle."""
    members = []
    for piece in (bytes(content[at : at + 8]) for at in range(0, len(content), 8)):
        handle = int.from_bytes(piece, "little")
        if handle in _memory or handle in _handles:
            found = _handles.get(handle) or Argument("", "file", _memory[handle])
            members.append(Argument(str(handle), found.kind, found.value, sampler=found.sampler))
            places[str(handle)] = found.value
        else:
            members += (Argument("", "uint8", bytes([byte])) for byte in piece)
    return Argument(name, "struct", members=members)


def _emulated(kernel, launch):
    """Timed runs repeat, if their inputs were restored."""
    values = (*launch.arguments, *launch.constants, *launch.variables)
    content = tuple((a.name, bytes(a.value)) for value in values for _, a in value.leaves())
    key = kernel.module.cubin, kernel.function.name, launch.grid, launch.block, content
    if key not in _runs:
        _runs[key] = run_launch(kernel.function, launch)
    return _runs[key]


def _finish(run, module, places):
    for name, buffer in run.buffers.items():
        places[name][:] = buffer + (_quirk(module) == "differ")
    for name, content in run.variables.items():
        _memory[module.variables[name]][:] = list(content)
    ctypes.CDLL(None).printf(b"%s", run.printed.encode())
    spread = float(os.environ.get("STAND_IN_NOISE", "0.002"))
    _state.clock += run.cycles * _noise.lognormvariate(0, spread)
    _state.pending = _state.pending or "run"


@_api(_out(), c_uint)
def cuEventCreate(flags):
    _require(not flags & 2)  # CU_EVENT_DISABLE_TIMING
    return _new([])


@_api(word, word)
def cuEventRecord(event, stream):
    _get(event)[:] = [_state.clock]


@_api(_out(ctypes.c_float), word, word)
def cuEventElapsedTime(start, end):
    _require(_get(start) and _get(end), INVALID_HANDLE)
    _require(not _state.pending, NOT_READY)
    return [(_get(end)[0] - _get(start)[0]) / _CYCLES_A_MILLISECOND]


def _destroy(handle):
    _require(_handles.pop(handle, None) is not None, INVALID_HANDLE)


for _name in (
    "ModuleUnload",
    "ArrayDestroy",
    "TexObjectDestroy",
    "SurfObjectDestroy",
    "EventDestroy",
):
    _destroy.__name__ = f"cu{_name}"
    _api(word)(_destroy)
