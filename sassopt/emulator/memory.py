"""What a launch puts in memory, and checked access to it from many lanes at once."""

import math
import struct
from itertools import accumulate

import numpy as np

from sassopt.binary.model import Function
from sassopt.emulator import constants
from sassopt.emulator.image import Image
from sassopt.emulator.layout import GLOBAL_BASE, WINDOWS, room_for
from sassopt.emulator.space import WORD, BadAccess, Space
from sassopt.emulator.variables import given_constants, given_variables
from sassopt.errors import InputError, Unsupported
from sassopt.inputs.arguments import Argument
from sassopt.inputs.launch import Launch
from sassopt.semantics.floats import Array

_LEAST_STACK = 1024  # bytes for each thread: the driver's default
_MOST_STACK = 1 << 15
_EVERYONE = np.ones((1, 1), bool)


class Memory:
    """Global memory, the constant banks and the textures of one launch."""

    def __init__(self, function: Function, image: Image, launch: Launch) -> None:
        check_fit(function, launch)
        self.stack_bytes = _stack_bytes(function)
        self.polled = False  # set by what may be a lane's wait for another; see schedule.py
        self.clock = 0
        self.printed = bytearray()
        self._arrays = {a.name: np.asarray(a.value) for a in launch.arrays}
        sizes = [0, *(array.nbytes for array in self._arrays.values())]
        starts = list(accumulate(map(room_for, sizes), initial=GLOBAL_BASE))
        self._starts = dict(zip(self._arrays, starts[1:], strict=False))
        images = [array for array in launch.arrays if array.kind != "file"]
        self._handles = {array.name: handle for handle, array in enumerate(images, 1)}
        # Each texture or surface and the address of its texels, by its handle.
        self.images = {self._handles[a.name]: (a, self._starts[a.name]) for a in images}
        banks = self._filled_banks(function, image, launch)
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
        for variable, value in given_variables(function, image.variables, launch):
            content = value.held(self._handle)
            self.bytes_at(variable.offset, len(content))[:] = np.frombuffer(content, np.uint8)
        for name, array in self._arrays.items():
            self._bytes_of(name)[:] = np.frombuffer(array.tobytes(), np.uint8)
        self._buffers = [a.name for a in launch.arrays if a.kind != "texture"]
        banks[0] = self._bank0(function, launch)
        self._banks = {n: Space.flat(f"constant bank {n}", content) for n, content in banks.items()}
        self._words: dict[tuple[int, int, int], list[Array]] = {}
        self._driver_words = np.array(
            [constants.driver_fills(function.target, at) for at in range(0, len(banks[0]), WORD)]
        )

    def check_known(self, space: Space, addresses: Array, mask: Array) -> None:
        """Refuses a load, at a computed address, of what only the host or the driver could fill."""
        if space is self.global_space:
            for variable, error in self._unset.items():
                offsets = addresses - self._user_base - variable.offset
                if ((offsets >= 0) & (offsets < variable.size) & mask).any():
                    raise error
        elif space is self._banks[0]:
            unknown = mask & ~self._driver_words.take(addresses // WORD, mode="clip")
            if unknown.any():
                raise constants.unknown_word(int((addresses * unknown).max()))

    def bank(self, number: int) -> Space:
        if number not in self._banks:
            raise BadAccess(f"constant bank {number} is not there")
        return self._banks[number]

    def constant(self, bank: int, offset: int, words: int = 1) -> list[Array]:
        if (found := self._words.get((bank, offset, words))) is None:
            space = self.bank(bank)
            space.checked(np.full((1, 1), offset), _EVERYONE, WORD * words)
            self.check_known(space, np.full((1, 1), offset), _EVERYONE)
            found = list(space.cells(WORD)[offset // WORD :][:words].reshape(words, 1, 1))
            self._words[bank, offset, words] = found
        return found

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
        places = function.target.bank0
        end = max([places["parameters"], *(p.offset + p.size for p in function.parameters)])
        # A wide load may reach past the last parameter.
        bank = bytearray(function.constants.get(0, b"").ljust(end + -end % 16, b"\0"))
        values = {
            "block": launch.block,
            "grid": launch.grid,
            "shared_bytes": [launch.shared_bytes],
            "stack": [self.stack_bytes],
            "shared_window": [WINDOWS["shared"]],
            "local_window": [WINDOWS["local"]],
            "user_bank": [self._user_base],
        }
        for name in values.keys() & places.keys():
            struct.pack_into(constants.DRIVER_FORMATS[name], bank, places[name], *values[name])
        for parameter, argument in zip(function.parameters, launch.arguments, strict=True):
            bank[parameter.offset : parameter.offset + parameter.size] = argument.passed(
                self._handle
            )
        return bytes(bank)

    def _filled_banks(self, function: Function, image: Image, launch: Launch) -> dict[int, bytes]:
        """The file's constant banks, with the launch's values in them."""
        banks = {**function.constants, **image.banks}
        bank = bytearray(banks.get(constants.USER_BANK, b""))
        for variable, value in given_constants(function, launch):
            content = value.held(self._handle)
            bank[variable.offset : variable.offset + len(content)] = content
        return banks | ({constants.USER_BANK: bytes(bank)} if bank else {})

    def _handle(self, array: Argument) -> int:
        return self._handles.get(array.name, self._starts[array.name])


def _global_space(sizes: dict[int, int]) -> Space:
    """Zeros, in ranges of these sizes at these addresses."""
    return Space("global", [range(start, start + size) for start, size in sorted(sizes.items())])


def _stack_bytes(function: Function) -> int:
    if function.stack_bytes > _MOST_STACK:
        raise Unsupported(f"its stack takes more than {_MOST_STACK} bytes a thread")
    return max(_LEAST_STACK, function.stack_bytes + -function.stack_bytes % 16)


def shared_bytes(function: Function, launch: Launch) -> int:
    """What one block takes. The dynamic part follows the static one, on a 16-byte boundary."""
    static = max(function.shared_bytes, function.target.entry.get("shared_start", 0))
    return int(static + -static % 16 + launch.shared_bytes)


def occupied_shared_bytes(function: Function, launch: Launch) -> int:
    """With the system's part, which before sm_90 lies outside the block's own addresses."""
    hidden = function.target.machine.reserved_shared_bytes * (
        "shared_start" not in function.target.entry
    )
    return shared_bytes(function, launch) + hidden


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
    if occupied_shared_bytes(function, launch) > machine.shared_bytes:
        raise InputError(
            f"{launch.path}: a block needs more than {machine.shared_bytes} bytes of shared memory"
        )
    if math.prod(launch.block) > 32 * machine.resident_warps(function.registers):
        raise InputError(
            f"{launch.path}: a block is too large for {function.registers} registers a thread"
        )
