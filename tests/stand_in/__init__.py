"""A stand-in for NVIDIA's driver, backed by the emulator. Its times measure nothing.

It lies below the real `cuda-bindings`, as libcuda.so.1, so that every call is marshalled as on a
GPU. Its checks and error codes follow the driver API's documentation. The environment sets it up:

    STAND_IN_SM      the GPU's target, as a number; 0 for no GPU
    STAND_IN_NOISE   the spread of its times, as a share of them
    STAND_IN_QUIRK   what happens to any cubin beside the first: refuse, differ, flake (differ in
                     every second run), hang or crash; or vary, where the first flakes too
"""

import ctypes
import sys
import time
from ctypes import c_int, c_uint
from ctypes import c_uint64 as word

from tests.stand_in import kernels, storage
from tests.stand_in.calls import (
    ILLEGAL_ADDRESS,
    INVALID_DEVICE,
    NO_DEVICE,
    SM,
    address_of,
    api,
    get,
    new,
    out,
    require,
    state,
)

__all__ = ["NAME", "address_of", "kernels", "storage"]

NAME = "a stand-in, not a GPU"
_ATTRIBUTES = {16: 1, 38: 4096, 75: SM // 10, 76: SM % 10}  # SMs, L2 and compute capability


@api(c_uint, needs=None)
def cuInit(flags):
    require(not flags)
    require(SM, NO_DEVICE)
    state.ready = True
    stage = sys.modules["sassopt.gpu.stage"]  # The fewest rounds are quick and repeatable.
    stage._WARM_UP_SECONDS = stage._TIMED_SECONDS = 0


@api(out(c_int), needs=None)
def cuDriverGetVersion():
    return [13000]


@api(out(c_int), c_int, needs="init")
def cuDeviceGet(ordinal):
    require(ordinal == 0, INVALID_DEVICE)
    return [0]


@api(word, c_int, c_int, needs="init")
def cuDeviceGetName(name, length, device):
    ctypes.memmove(name, NAME.encode().ljust(length - 1, b"\0") + b"?", length)


@api(out(c_int), c_int, c_int, needs="init")
def cuDeviceGetAttribute(attribute, device):
    return [_ATTRIBUTES[attribute]]


@api(out(), c_int, needs="init")
def cuDevicePrimaryCtxRetain(device):
    return new("context")


@api(word, needs="init")
def cuCtxSetCurrent(context):
    state.context = get(context) == "context"


@api()
def cuCtxSynchronize():
    """A kernel's fault shows only here, and from then on in every call."""
    pending, state.pending = state.pending, None
    if pending == "hang":
        time.sleep(600)
    state.sticky = ILLEGAL_ADDRESS * (pending == "fault")
    require(not state.sticky, state.sticky)
