"""The backend's steps, in order."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from sassopt.backend.assignment_check import check_assignment
from sassopt.backend.layout import lay_out
from sassopt.backend.pressure import relieve
from sassopt.backend.registers import Assignment, OutOfRegisters, assign_registers, rebuilt_groups
from sassopt.backend.reuse import assign_reuse
from sassopt.backend.scoreboard_choice import choose_scoreboards
from sassopt.backend.stalls import assign_stalls
from sassopt.backend.waits import add_waits
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.ir.ssa import Graph
from sassopt.isa.control import Control
from sassopt.isa.instruction import Instruction
from sassopt.isa.machine import SPARE_REGISTERS
from sassopt.isa.operands import Location
from sassopt.isa.targets import Target

# Alignment wastes some registers, so the order may have to leave this many unused.
_HEADROOMS = (0, 2, 4, 6, 10)


def lower(graph: Graph, budget: int) -> list[Instruction]:
    """Physical code whose register count is within the budget."""
    code, rebuilt = lay_out(*allocate(graph, budget))
    return with_new_controls(code, rebuilt, graph.target) if rebuilt else code


def allocate(
    graph: Graph, budget: int, reserved: Collection[Location] = ()
) -> tuple[Graph, Assignment]:
    """The graph in an order that fits, and its registers. `reserved` uniform ones are not taken."""
    groups, limit = rebuilt_groups(graph), budget - SPARE_REGISTERS

    def attempt(pressure: int) -> tuple[Graph, Assignment]:
        blocks = [
            replace(b, ops=relieve(b.ops, graph.live_out[b.label], groups, pressure))
            if b.rebuilt
            else b
            for b in graph.blocks
        ]
        ordered = Graph(graph.target, blocks)
        assignment = assign_registers(ordered, groups, limit, reserved)
        check_assignment(ordered, assignment)
        return ordered, assignment

    # No order helps with what is live between blocks.
    between = (graph.live_out[block.label] for block in graph.blocks if block.rebuilt)
    if any(sum(value.home.file == "R" for value in live) > limit for live in between):
        raise OutOfRegisters("there are not enough registers at this occupancy")
    for headroom in _HEADROOMS:
        with suppress(OutOfRegisters):
            return attempt(limit - headroom)
    return attempt(0)


def with_new_controls(
    code: Sequence[Instruction],
    fresh: Collection[int],
    target: Target,
    flow_of: Callable[[Sequence[Instruction]], Flow] = Flow,
) -> list[Instruction]:
    """Computes the control words of the `fresh` instructions, and mends the others around them."""
    code = [op.with_control(Control()) if index in fresh else op for index, op in enumerate(code)]
    for op in (code[index] for index in fresh):
        if (timing := target.latencies.of(op)).asynchronous or timing.awaited:
            raise Unsupported(f"no register shows what must wait for a new {op.form.mnemonic}")
    flow = flow_of(code)
    choose_scoreboards(code, fresh, target)
    add_waits(code, flow, fresh, target.latencies)
    assign_stalls(code, flow, fresh, target)
    assign_reuse(code, flow, fresh, target)
    return code


def register_count(code: Sequence[Instruction]) -> int:
    used = (a.location for op in code for a in op.reads + op.writes if a.location.file == "R")
    return max((location.number + 1 for location in used), default=0) + SPARE_REGISTERS
