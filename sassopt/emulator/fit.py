"""What a block takes of an SM, and whether a launch fits its kernel and the machine."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from sassopt.binary.conditions import SIZES
from sassopt.binary.model import Function
from sassopt.emulator.clusters import check_clusters
from sassopt.emulator.layout import SCRATCH_BYTES, room_for
from sassopt.errors import InputError, Unsupported
from sassopt.inputs.arguments import Argument
from sassopt.inputs.files import about
from sassopt.inputs.launch import Launch
from sassopt.isa.machine import WARP_SIZE, Machine

BATCH_WARPS = 1024  # that run together: they hide the cost of a NumPy call, and fit a CPU's L2
_MOST_COOPERATIVE_WARPS = 1 << 14  # 64 on each of 256 SMs, which is more than any card holds
TOO_MANY_TO_COOPERATE = f"a cooperative launch may have at most {_MOST_COOPERATIVE_WARPS} warps"
_LEAST_STACK = 1024  # bytes for each thread: the driver's default
_MOST_STACK = 1 << 15


def warps_per_block(launch: Launch) -> int:
    return -(-math.prod(launch.block) // WARP_SIZE)


def resident_blocks(function: Function, launch: Launch, machine: Machine, registers: int) -> int:
    return min(
        machine.max_blocks,
        machine.resident_warps(registers) // warps_per_block(launch),
        machine.shared_bytes // max(occupied_shared_bytes(function, launch), 1),
    )


def budgets_for_more_blocks(function: Function, launches: Sequence[Launch]) -> list[int]:
    """The most registers for each occupancy above the function's, from the highest occupancy."""
    machine, counts = function.target.machine, range(1, function.registers + 1)
    most = {
        tuple(resident_blocks(function, launch, machine, count) for launch in launches): count
        for count in counts
    }
    return list(most.values())[:-1]


def can_cooperate(launch: Launch) -> bool:
    return math.prod(launch.grid) * warps_per_block(launch) <= _MOST_COOPERATIVE_WARPS


def scratch(function: Function, launch: Launch) -> range:
    """Where cooperative groups work: at the end of the system's shared memory if that comes first.

    Otherwise it lies behind a gap, so that a small overrun is still a fault.
    """
    if first := function.target.entry.get("shared_start"):
        return range(first - SCRATCH_BYTES, first)
    start = room_for(shared_bytes(function, launch))
    return range(start, start + SCRATCH_BYTES)


def shared_ranges(function: Function, launch: Launch) -> list[range]:
    own, reserved = range(shared_bytes(function, launch)), scratch(function, launch)
    is_apart = "scratch" in function.target.bank0 and reserved.start not in own
    return [own, reserved] if is_apart else [own]


def shared_advice(function: Function, launch: Launch, address: int) -> str:
    if not 0 <= address - shared_bytes(function, launch) < function.target.machine.shared_bytes:
        return ""
    given = f"shared_bytes = {launch.shared_bytes}"
    return f"if the kernel has `extern __shared__`, {given} is too few in {launch.path}"


def stack_bytes(function: Function) -> int:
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
    with about(launch.path):
        _check_arguments(function, launch.arguments)
        _check_block(function, launch)
        check_clusters(function, launch)
        if launch.cooperative and not can_cooperate(launch):
            raise InputError(TOO_MANY_TO_COOPERATE)
        _check_conditions(function, launch)


def _check_arguments(function: Function, arguments: Sequence[Argument]) -> None:
    name, given, taken = function.name, len(arguments), len(function.parameters)
    count = f"{name} takes {taken} arguments, and args has {given}; " if given != taken else ""
    for number, (parameter, argument) in enumerate(zip_longest(function.parameters, arguments), 1):
        if not argument:
            known = f"{parameter.name}, " if parameter.name else ""
            raise InputError(f"{count}argument {number} ({known}{parameter.size} bytes) is missing")
        place = f"{count}argument {number} ({argument.name})"
        if not parameter:
            raise InputError(f"{place} has no parameter")
        if parameter.size != argument.size:
            raise InputError(
                f"{place}: {name} takes {parameter.size} bytes there, "
                f"and {argument.kind} gives {argument.size}"
            )


def _check_conditions(function: Function, launch: Launch) -> None:
    """A variant would give wrong results with other values than those that it was made for."""
    only = f"this variant of {function.name} holds only where"
    sizes = dict(zip(SIZES, (*launch.grid, *launch.block, launch.shared_bytes), strict=False))
    for name, size in function.conditions.sizes:
        if sizes[name] != size:
            raise InputError(f"{only} {name} is {size}, and here it is {sizes[name]}")
    for number, offset, value, mask in function.conditions.words:
        if number >= len(launch.arguments) or offset >= launch.arguments[number].size:
            raise InputError(f"the conditions of {function.name} name no part of a parameter")
        argument = launch.arguments[number]
        place = f"the word at byte {offset} of argument {number + 1} ({argument.name})"
        # Of a buffer's address, only the alignment is known.
        for content in argument.passed(lambda _: 0), argument.passed(lambda _: (1 << 63) - 256):
            if (word := int.from_bytes(content[offset:][:4], "little") & mask) != value:
                raise InputError(f"{only} {place} is {value:#x}, and here it is {word:#x}")


def _check_block(function: Function, launch: Launch) -> None:
    machine, threads = function.target.machine, math.prod(launch.block)
    if function.required_block not in ((), launch.block):
        raise InputError(
            f"{function.name} was compiled for block = {list(function.required_block)}, "
            f"not {list(launch.block)}"
        )
    if 0 < function.thread_limit < threads:
        raise InputError(
            f"block has {threads} threads, and the __launch_bounds__ of {function.name} "
            f"allow {function.thread_limit}"
        )
    if occupied_shared_bytes(function, launch) > machine.shared_bytes:
        raise InputError(f"a block needs more than {machine.shared_bytes} bytes of shared memory")
    if threads > WARP_SIZE * machine.resident_warps(function.registers):
        raise InputError(f"a block is too large for {function.registers} registers a thread")
