"""Control words for new lines in code whose latencies are not modelled.

Each new instruction runs alone: all before it has finished when it issues, and it has finished when
the next one issues. That is slow, but it needs to know only which instructions use scoreboards.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.isa.control import MAX_STALL, SCOREBOARDS, Control
from sassopt.isa.data import read_table
from sassopt.isa.instruction import Instruction
from sassopt.isa.printer import instruction_text
from sassopt.isa.targets import Target

_ALL = (1 << SCOREBOARDS) - 1
_LONGEST = 64  # cycles; the slowest fixed latency known, of a matrix product, is about half of it


def with_cautious_controls(flow: Flow, fresh: Collection[int], target: Target) -> list[Instruction]:
    code, kinds = list(flow.code), _kinds(target.entry["sm"])
    board = _spare_scoreboard(code)

    def change(index: int, control: Control) -> None:
        code[index] = code[index].with_control(control)

    for index in fresh:
        op = code[index]
        if op.form.mnemonic not in kinds:
            raise Unsupported(f"the latency of {op.form.mnemonic} is not known")
        own = _with_scoreboards(op, Control(), board) if kinds[op.form.mnemonic] else Control()
        change(index, _slowest(replace(own, waits=_ALL)))
    for index in fresh:
        for earlier, distance in _clashes(flow, index):
            op = code[earlier]
            if kinds.get(op.form.mnemonic) or op.control.sets:
                change(earlier, _with_scoreboards(op, op.control, board))
            if op.form.mnemonic not in kinds and distance < _LONGEST:
                raise Unsupported(
                    f"it depends on `{instruction_text(op)}`, whose latency is not known"
                )
            change(earlier, replace(code[earlier].control, reuse=0))
        for earlier in flow.predecessors[index]:
            change(earlier, _slowest(code[earlier].control))
        for later in flow.successors[index]:
            change(
                later,
                replace(
                    code[later].control, waits=code[later].control.waits | code[index].control.sets
                ),
            )
    return code


@cache
def _kinds(sm: int) -> dict[str, bool]:
    """Whether each mnemonic that the table lists has a variable latency."""
    table = read_table("latencies", "cautious.toml")
    special = (names for names, targets in table["variable_on"].items() if sm in targets)
    variable = " ".join([table["variable"], *special]).split()
    return dict.fromkeys(table["short"].split(), False) | dict.fromkeys(variable, True)


def _spare_scoreboard(code: Sequence[Instruction]) -> int:
    """DEPBAR uses a scoreboard as a counter, which nothing else may then raise."""
    counted = {op.modifiers.get("scoreboard") for op in code if op.form.mnemonic == "DEPBAR"}
    if spare := [n for n in range(SCOREBOARDS) if f"SB{n}" not in counted]:
        return spare[-1]
    raise Unsupported("every scoreboard is in use as a counter")


def _with_scoreboards(op: Instruction, control: Control, board: int) -> Control:
    """A write scoreboard covers the sources too."""
    if op.writes:
        return replace(control, write=board) if control.write is None else control
    return control if control.sets else replace(control, read=board)


def _slowest(control: Control) -> Control:
    return (
        control
        if control.cycles > MAX_STALL
        else replace(control, stall=MAX_STALL, yields=True, reuse=0)
    )


def _clashes(flow: Flow, index: int) -> Iterator[tuple[int, int]]:
    """Each instruction that can come earlier and shares a written register, with its distance."""
    op = flow.code[index]
    written, touched = (
        {a.location for a in accesses} for accesses in (op.writes, op.reads + op.writes)
    )
    distances: dict[int, int] = {}
    work = [(earlier, MAX_STALL) for earlier in flow.predecessors[index]]
    while work:
        earlier, distance = work.pop()
        if distance < distances.get(earlier, _LONGEST + 1):
            distances[earlier] = distance
            work += [
                (p, min(_LONGEST, distance + flow.code[p].control.cycles))
                for p in flow.predecessors[earlier]
            ]
    for earlier, distance in distances.items():
        other = flow.code[earlier]
        if any(a.location in touched for a in other.writes) or any(
            a.location in written for a in other.reads
        ):
            yield earlier, distance
