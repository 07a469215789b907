"""Finds a register for every value, and changes as little of the function as it can.

Most edits leave every value at home. Where a pass has moved ops, it marks their blocks as a zone,
which gets its registers on its own. Only if that does not do is the whole function allocated.
"""

from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from functools import partial

from sassopt.backend.assignment_check import is_valid
from sassopt.backend.asynchronous import product_registers
from sassopt.backend.copies import isolate
from sassopt.backend.pressure import relieve
from sassopt.backend.registers import Assignment, BrokenTies, OutOfRegisters, Zone, assign_registers
from sassopt.errors import Refusal, Unsupported
from sassopt.ir.body import Body
from sassopt.ir.dependences import Slots
from sassopt.ir.liveness import live_values
from sassopt.ir.ssa import Block, Op, Value
from sassopt.isa.operands import UNIFORM_FILES, Location

# Alignment wastes some registers, so the order may have to leave this many unused.
_HEADROOMS = (0, 2, 4, 6, 10)
_ROUNDS = 6  # of adding copies
_Zones = dict[Hashable, list[Block]]


def allocate(body: Body, limit: int) -> Assignment:
    """Uses `limit` registers. It may add copies, and reorder the fresh ops of a block."""
    zones = defaultdict[Hashable, list[Block]](list)
    for block in (block for block in body.blocks if block.zone is not None):
        zones[block.zone].append(block)
    mark = body.mark()
    try:
        return _reordered(body, zones, limit)
    except Unsupported:
        # The pass's own order may fit more predicates, or suit the registers of pinned ops.
        body.undo(mark)
        with suppress(Refusal):
            if (assignment := _with_copies(body, zones, limit, reorders=False)) is not None:
                return assignment
        raise


def _reordered(body: Body, zones: _Zones, limit: int) -> Assignment:
    mark = body.mark()
    if (assignment := _with_copies(body, zones, limit, reorders=True)) is None:
        body.undo(mark)
        assignment = _with_copies(body, {None: body.blocks}, limit, reorders=True)
    if assignment is None:
        raise Unsupported("no copies give each value the register that it needs")
    return assignment


def _with_copies(body: Body, zones: _Zones, limit: int, reorders: bool) -> Assignment | None:
    """None if copies within the zones do not do."""
    for _ in range(_ROUNDS):
        try:
            return _allocate(body, zones, limit, reorders)
        except BrokenTies as broken:
            if any(not tie.node or tie.node.is_pinned for tie in broken.ties):
                break
            for tie in {(t.node, t.operand, t.is_result): t for t in broken.ties}.values():
                isolate(body, tie)
    return None


def _allocate(body: Body, zones: _Zones, limit: int, reorders: bool) -> Assignment | None:
    """None if the result fails its check. A refusal names all zones that are short of registers."""
    live_in, live_out = live_values(body.blocks)
    values = (value for op in body.ops for value in (*op.uses, *op.results)) if zones else ()
    reserved = {value.home for value in values if value.home.file in UNIFORM_FILES}
    reserved |= product_registers(body.code) if zones else set()
    assignment, failures = Assignment(), {}
    for name, blocks in zones.items():
        try:
            fit = partial(_fitted, body) if reorders else assign_registers
            assignment |= (own := fit(Zone(blocks, live_in, live_out), limit, reserved))
            reserved.update(place for place in own.values() if place.file in UNIFORM_FILES)
        except OutOfRegisters as reason:
            failures[name] = reason
    if failures:
        raise Refusal(str(next(iter(failures.values()))), failures)
    return assignment if is_valid(live_out, assignment) else None


def _takes_register(limit: int, value: Value) -> bool:
    is_computed = isinstance(value.definition, Op) and not value.definition.callee
    return value.home.file == "R" and (is_computed or value.home.number < limit)


def _fitted(body: Body, zone: Zone, limit: int, reserved: set[Location]) -> Assignment:
    between = (zone.live_out[block] for block in zone.blocks)
    # A call of another function also names the registers beyond the limit, which hold nothing.
    if any(sum(map(partial(_takes_register, limit), live)) > limit for live in between):
        raise OutOfRegisters("R")  # whatever the order
    slots = Slots(zone.nodes, zone.boundary())
    orders = {
        block: block.ops for block in zone.blocks if any(op.index is None for op in block.ops)
    }
    for pressure in (*(limit - headroom for headroom in _HEADROOMS), 0) if orders else [0]:
        for block, ops in orders.items():
            body.update(block, op_slots=relieve(ops, zone.live_out[block], slots, pressure))
        try:
            return assign_registers(zone, limit, reserved)
        except OutOfRegisters as reason:
            failure = reason
    raise failure
