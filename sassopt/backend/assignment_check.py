"""Checks an order and an assignment by following the values through the registers.

It knows nothing of groups, lifetimes or dependences, so it does not share their mistakes.
"""

from collections.abc import Iterable

from sassopt.backend.registers import Assignment
from sassopt.errors import Unsupported
from sassopt.ir.ssa import Block, Graph, Value
from sassopt.isa.operands import Location


def check_assignment(graph: Graph, assignment: Assignment) -> None:
    def place(value: Value) -> Location:
        return assignment.get(value, value.home)

    for block in graph.blocks:
        if block.rebuilt:
            _check_block(block, graph.live_out[block.label], assignment)
            for phi in block.phis:
                _require(len(set(map(place, (phi.result, *phi.inputs.values())))) == 1)
        else:
            touched = (value for op in block.ops for value in (*op.uses, *op.results))
            _require(all(place(v) == v.home for v in (*touched, *graph.live_out[block.label])))


def _check_block(block: Block, live_out: Iterable[Value], assignment: Assignment) -> None:
    """Walks backwards, keeping the value that each register must hold."""
    wanted: dict[Location, Value] = {}

    def want(values: Iterable[Value]) -> None:
        for value in values:
            _require(wanted.setdefault(assignment[value], value) is value)

    want(live_out)
    for op in reversed(block.ops):
        _require(len({assignment[value] for value in op.results}) == len(op.results))
        for value in op.results:
            _require(wanted.pop(assignment[value], value) is value)
        for new, old in zip(op.results, op.previous, strict=False):
            _require(assignment[new] == assignment[old])
        for values in (*op.inputs.values(), *op.outputs.values()):
            _require(len({assignment[value].number - n for n, value in enumerate(values)}) == 1)
        want(op.uses)
    _require(set(wanted.values()).isdisjoint(value for op in block.ops for value in op.results))


def _require(holds: bool) -> None:
    if not holds:
        raise Unsupported("the new registers failed their check; please report this")
