"""What a launch puts in memory, and checked access to it from many lanes at once."""

import math
import struct
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from sassopt.binary.model import Function
from sassopt.emulator import constants
from sassopt.emulator.image import Image
from sassopt.emulator.layout import GLOBAL_BASE, WINDOWS, room_for
from sassopt.errors import InputError, Unsupported
from sassopt.inputs.arguments import Argument
from sassopt.inputs.launch import Launch
from sassopt.semantics.floats import Array

_LEAST_STACK, _MOST_STACK = (
    1024,
    1 << 15,
)  # bytes for each thread; the first is the driver's default
_SIZES = {"U8": "u1", "S8": "i1", "U16": "u2", "S16": "i2", "": "u4", "64": "u4", "128": "u4"}


class BadAccess(Exception):
    """An illegal access, by the lane at `position` among those that took part."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


def element_type(size: str) -> np.dtype[np.generic]:
    """The type of each word of an access with this size modifier."""
    return np.dtype(_SIZES[size.removeprefix("U.")])


@dataclass
class Space:
    """Bytes, of which only some ranges may be touched."""

    name: str
    data: Array
    starts: Array
    ends: Array
    base: int = 0

    @classmethod
    def flat(cls, name: str, content: bytes, copies: int = 1) -> "Space":
        """One range, with a copy for each owner: a block for shared memory, a thread for local."""
        padded = np.frombuffer(content + bytes(-len(content) % 16), np.uint8)
        return cls(name, np.tile(padded, (copies, 1)), np.zeros(1, int), np.array([len(content)]))

    def indices(self, addresses: Array, word: int, words: int) -> Array:
        """The index of each access's first word."""
        offsets, size = addresses - self.base, word * words
        ranges = np.searchsorted(self.starts, offsets, side="right") - 1
        outside = (ranges < 0) | (offsets > self.ends[ranges] - size)
        for bad, cause in ((outside, "is out of bounds"), (offsets % size != 0, "is misaligned")):
            if bad.any():
                position = int(bad.argmax())
                address = int(addresses[position]) % (1 << 64)
                what = f"an access of {size} bytes at {address:#x} in {self.name} memory"
                raise BadAccess(f"{what} {cause}", position)
        return np.asarray(offsets // word)


class Memory:
    """Global memory, the constant banks and the textures of one launch."""

    def __init__(self, function: Function, image: Image, launch: Launch) -> None:
        check_fit(function, launch)
        self.stack_bytes = _stack_bytes(function)
        self._arrays = {a.name: np.asarray(a.value) for a in launch.arrays}
        sizes = [0, *(array.nbytes for array in self._arrays.values())]
        starts = list(accumulate(map(room_for, sizes), initial=GLOBAL_BASE))
        self._starts = dict(zip(self._arrays, starts[1:], strict=False))
        banks = constants.filled_banks(function, image, launch)
        # Debug builds read the user's bank through a generic address, so it lies there too.
        user = banks.get(constants.USER_BANK, b"")
        self._user_base = min([GLOBAL_BASE, *image.data]) - room_for(len(user))
        self._unset = {
            variable: constants.unset_error(function, launch, variable)
            for variable in constants.unset_variables(function, image, launch)
        }
        data = {**image.data, self._user_base: user}
        ranges = dict(zip(starts, sizes, strict=False))
        self.global_space = _global_space(ranges | {at: len(d) for at, d in data.items()})
        for address, content in data.items():
            self.bytes_at(address, len(content))[:] = np.frombuffer(content, np.uint8)
        for name, array in self._arrays.items():
            self._bytes_of(name)[:] = np.frombuffer(array.tobytes(), np.uint8)
        self._buffers = [a.name for a in launch.arrays if a.kind == "file"]
        self._textures = [a.name for a in launch.arrays if a.kind == "texture"]
        banks[0] = self._bank0(function, launch)
        self._banks = {n: Space.flat(f"constant bank {n}", content) for n, content in banks.items()}

    def check_set(self, addresses: Array) -> None:
        """Refuses generic loads from a `__constant__` variable that only the host could fill."""
        for variable, error in self._unset.items():
            offsets = addresses - self._user_base - variable.offset
            if ((offsets >= 0) & (offsets < variable.size)).any():
                raise error

    def bank(self, number: int) -> Space:
        if number not in self._banks:
            raise BadAccess(f"constant bank {number} is not there")
        return self._banks[number]

    def constant(self, bank: int, offset: int, words: int = 1) -> list[Array]:
        space = self.bank(bank)
        first = space.indices(np.array([offset]), 4, words)
        return [space.data.view(np.uint32)[0, first + word] for word in range(words)]

    def texture(self, handle: int) -> tuple[Array, int]:
        """A texture as (rows, columns, channels), and the address that its texels have."""
        if not 1 <= handle <= len(self._textures):
            raise BadAccess(f"{handle:#x} is not the handle of a texture")
        name = self._textures[handle - 1]
        return np.atleast_3d(self._arrays[name]), self._starts[name]

    def buffers(self) -> dict[str, Array]:
        return {
            name: self._bytes_of(name)
            .view(self._arrays[name].dtype)
            .reshape(self._arrays[name].shape)
            for name in self._buffers
        }

    def bytes_at(self, address: int, size: int) -> Array:
        start = address - self.global_space.base
        return self.global_space.data[0, start : start + size]

    def _bytes_of(self, name: str) -> Array:
        return self.bytes_at(self._starts[name], self._arrays[name].nbytes)

    def _bank0(self, function: Function, launch: Launch) -> bytes:
        end = max([constants.DRIVER_CONSTANTS, *(p.offset + p.size for p in function.parameters)])
        bank, places = (
            bytearray(function.constants.get(0, b"").ljust(end, b"\0")),
            function.target.bank0,
        )
        struct.pack_into("<3I", bank, places["block"], *launch.block)
        struct.pack_into("<3I", bank, places["grid"], *launch.grid)
        struct.pack_into("<I", bank, places["shared_bytes"], launch.shared_bytes)
        struct.pack_into("<I", bank, constants.STACK_POINTER_AT, self.stack_bytes)
        struct.pack_into("<2Q", bank, constants.WINDOWS_AT, WINDOWS["shared"], WINDOWS["local"])
        struct.pack_into("<Q", bank, constants.user_pointer_at(function), self._user_base)
        for parameter, argument in zip(function.parameters, launch.arguments, strict=True):
            for offset, leaf in argument.leaves(parameter.offset):
                bank[offset : offset + leaf.size] = self._passed(leaf)
        return bytes(bank)

    def _passed(self, leaf: Argument) -> bytes:
        if isinstance(leaf.value, bytes):
            return leaf.value
        if leaf.kind == "texture":
            return struct.pack("<Q", self._textures.index(leaf.name) + 1)
        return struct.pack("<Q", self._starts[leaf.name])


def _global_space(sizes: dict[int, int]) -> Space:
    """Zeros, in ranges of these sizes at these addresses."""
    base, last = min(sizes), max(sizes)
    starts, lengths = np.array(sorted(sizes.items())).T
    data = np.zeros((1, last + room_for(sizes[last]) - base), np.uint8)
    return Space("global", data, starts - base, starts - base + lengths, base)


def _stack_bytes(function: Function) -> int:
    if function.stack_bytes > _MOST_STACK:
        raise Unsupported(f"its stack takes more than {_MOST_STACK} bytes a thread")
    return max(_LEAST_STACK, function.stack_bytes + -function.stack_bytes % 16)


def shared_bytes(function: Function, launch: Launch) -> int:
    """What one block takes. The dynamic part follows the static one, on a 16-byte boundary."""
    static = max(function.shared_bytes, function.target.machine.reserved_shared_bytes)
    return static + -static % 16 + launch.shared_bytes


def check_fit(function: Function, launch: Launch) -> None:
    """Refuses a launch that the driver would refuse, or whose arguments don't fit."""
    name, given, taken = function.name, len(launch.arguments), len(function.parameters)
    if given != taken:
        raise InputError(f"{launch.path}: {name} takes {taken} arguments, and args has {given}")
    for number, (parameter, argument) in enumerate(
        zip(function.parameters, launch.arguments, strict=True), 1
    ):
        if parameter.size != argument.size:
            raise InputError(
                f"{launch.path}: argument {number} ({argument.name}): {name} takes "
                f"{parameter.size} bytes there, and {argument.kind} gives {argument.size}"
            )
    if not function.target.is_modelled:
        return
    machine = function.target.machine
    if shared_bytes(function, launch) > machine.shared_bytes:
        raise InputError(
            f"{launch.path}: a block needs more than {machine.shared_bytes} bytes of shared memory"
        )
    if math.prod(launch.block) > 32 * machine.resident_warps(function.registers):
        raise InputError(
            f"{launch.path}: a block is too large for {function.registers} registers a thread"
        )
