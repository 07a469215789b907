"""What the timing model needs to know of each instruction, from its word and the tables."""

from collections.abc import Mapping
from functools import cache

from sassopt.emulator.footprint import has_traffic
from sassopt.emulator.timing import state
from sassopt.emulator.timing.state import Step
from sassopt.errors import Unsupported
from sassopt.isa.control import SCOREBOARDS
from sassopt.isa.counters import counted_waits
from sassopt.isa.instruction import Instruction
from sassopt.isa.latencies import Latencies, Timing
from sassopt.isa.targets import Target

# A form with no class keeps no pipe busy, and any scoreboard of its takes the `other` latency.
_UNMODELLED = Timing(variable=True)


def step_of(op: Instruction, target: Target) -> Step:
    control, latencies = op.control, target.latencies
    timing = latencies.classes.get(op.timing, _UNMODELLED)
    pipe, unit = pipes_of(target, latencies)[timing.pipe]
    step = Step(
        stall=max(control.cycles, 2 if control.yields else 1),
        yields=control.yields,
        waits=control.waits,
        write=_scoreboard(control.write),
        read=_scoreboard(control.read),
        pipe=pipe,
        interval=latencies.interval(op) if timing.quad_interval else timing.interval,
        unit=unit,
        latency=_latency(op, timing, target) if timing.variable else 0,
        copies=op.form.mnemonic == "LDGSTS",
        commits=op.form.mnemonic == "LDGDEPBAR",
        reuse=control.reuse,
        sources=_sources(op) if not timing.variable else [0] * state.REUSE_ENTRIES,
    )
    if has_traffic(op):
        step.access = _access(op)
    elif unit and op.is_guarded:
        # With no lane to run, it spares the unit. Otherwise RRZE's `read` on data in L2 could not
        # take only 23 cycles a warp on an A40, since it has a DSETP and such a DADD.
        step.access = state.GUARDED_UNIT
    for board, count in counted_waits(op):
        if count and board < SCOREBOARDS:
            step.counted, step.count = board, count
        elif not count:
            step.waits |= 1 << board
    return step


def _scoreboard(number: int | None) -> int:
    return number if number is not None and number < SCOREBOARDS else -1


def _latency(op: Instruction, timing: Timing, target: Target) -> int:
    latency = target.machine.latency
    if has_traffic(op):
        return latency["texture"] if op.form.space == "texture" else 0
    return latency.get(op.timing) or latency.get(timing.pipe) or latency["other"]


def _access(op: Instruction) -> int:
    if op.stores and op.form.mnemonic != "LDGSTS":
        return state.ATOMIC if op.writes else state.STORE
    names = ".".join(op.modifiers.values())
    bypasses = any(name in names for name in ("STRONG.GPU", "STRONG.SYS", "MMIO", "BYPASS"))
    return state.BYPASSING_LOAD if bypasses else state.LOAD


def _sources(op: Instruction) -> list[int]:
    """By slot and bank. A register that two slots name is read once."""
    sources = [0] * state.REUSE_ENTRIES
    for name, field in op.form.fields.items():
        slot = field.reuse.bit_length() - 1
        if not 0 <= 2 * slot < len(sources):
            continue
        for _, number in op.locations(name)[:2]:
            sources[2 * slot + number % 2] = 0 if number + 1 in sources else number + 1
    return sources


@cache
def pipes_of(target: Target, latencies: Latencies) -> Mapping[str, tuple[int, int]]:
    """Each pipe's number, and the link of the unit that it leads to, if any."""
    names = sorted({"", *(timing.pipe for timing in latencies.classes.values())})
    units = {name: link for link, name in enumerate(target.machine.unit_lanes, state.FIRST_UNIT)}
    if len(names) > state.PIPES:
        raise Unsupported(f"the latency tables name more than {state.PIPES - 1} pipes")
    return {name: (number, units.get(name, 0)) for number, name in enumerate(names)}
