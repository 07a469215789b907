"""What all of the stand-in's functions share: its state, its error codes and the C boundary."""

import ctypes
import os
import traceback
from ctypes import c_int
from ctypes import c_uint64 as word
from itertools import count
from types import SimpleNamespace

import numpy as np

INVALID_VALUE, NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 1, 3, 100, 101
INVALID_IMAGE, INVALID_CONTEXT, NO_BINARY_FOR_GPU, INVALID_HANDLE = 200, 201, 209, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, UNKNOWN = 500, 600, 700, 999
COOPERATIVE_LAUNCH_TOO_LARGE = 720
SM = int(os.environ.get("STAND_IN_SM", "90"))

_functions = {}
handles = {}  # modules, kernels, arrays, images and events
allocations = {}  # by address
_ids = count(0x5A5A_0000_0000, 1 << 32)  # no scalar in a test looks like one
state = SimpleNamespace(ready=False, context=False, sticky=0, pending=None, clock=0, first=None)


class Refusal(Exception):
    pass


def address_of(name):
    return ctypes.cast(_functions.get(name), ctypes.c_void_p).value or 0


def require(condition, code=INVALID_VALUE):
    if not condition:
        raise Refusal(code)


def api(*types, needs="context"):
    """A function that returns results gives them through its first arguments."""

    def register(body):
        def entry(*arguments):
            try:
                require(state.ready or not needs, NOT_INITIALIZED)
                require(state.context or needs != "context", INVALID_CONTEXT)
                require(not state.sticky, state.sticky)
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


def out(kind=word):
    return ctypes.POINTER(kind)


def new(thing, table=handles):
    table[handle := next(_ids)] = thing
    return [handle]


def get(handle):
    require(handle in handles, INVALID_HANDLE)
    return handles[handle]


def on_host(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def on_device(address, size):
    require(address in allocations and size <= len(allocations[address]))
    return allocations[address][:size]


def structure(name, address):
    from cuda.bindings import driver

    return getattr(driver, name)(_ptr=address)


def _destroy(handle):
    require(handles.pop(handle, None) is not None, INVALID_HANDLE)


for _name in (
    "ModuleUnload",
    "ArrayDestroy",
    "TexObjectDestroy",
    "SurfObjectDestroy",
    "EventDestroy",
):
    _destroy.__name__ = f"cu{_name}"
    api(word)(_destroy)
