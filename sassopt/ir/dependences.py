"""The order that the ops of one straight run must keep. Ops are named by their position."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sassopt.ir.groups import Groups, Slot
from sassopt.ir.ssa import Op, Value
from sassopt.isa.instruction import Instruction

_ALIASES = {
    None: (),
    "constant": (),
    "texture": ("global",),
    "generic": ("global", "shared", "local"),
}


class Dependences:
    def __init__(self, ops: Sequence[Op], groups: Groups) -> None:
        self.before: list[set[int]] = [set() for _ in ops]  # what each op must directly follow
        self.writer: dict[Value, int] = {}
        self.overwriter: dict[Value, int] = {}  # the next op to take a value's register
        self._add_registers(ops, groups)
        owners = [position for position, op in enumerate(ops) for _ in op.code]
        for first, second in memory_order([part for op in ops for part in op.code]):
            self.before[owners[second]] |= {owners[first]} - {owners[second]}
        for first, second in _fence_order(ops):
            self.before[second].add(first)

    def _add_registers(self, ops: Sequence[Op], groups: Groups) -> None:
        holder: dict[Slot, Value] = {}
        users: dict[Slot, list[int]] = defaultdict(list)  # of the holder, its writer among them
        for position, op in enumerate(ops):
            for value in op.uses:
                if value in self.writer:
                    self.before[position].add(self.writer[value])
                holder[groups.slot(value)] = value
                users[groups.slot(value)].append(position)
            for value in op.results:
                slot = groups.slot(value)
                self.before[position].update(user for user in users[slot] if user != position)
                if slot in holder:
                    self.overwriter[holder[slot]] = position
                holder[slot], users[slot], self.writer[value] = value, [position], position


def _fence_order(ops: Sequence[Op]) -> Iterator[tuple[int, int]]:
    fence: list[int] = []  # the last one, if any
    since: list[int] = []
    for position, op in enumerate(ops):
        if op.is_fence:
            yield from ((earlier, position) for earlier in fence + since)
            fence, since = [position], []
        elif op.body or op.instruction.form.space not in (None, "constant"):
            yield from ((earlier, position) for earlier in fence)
            since.append(position)


def memory_order(code: Sequence[Instruction]) -> Iterator[tuple[int, int]]:
    """A binary has no `restrict`, so any two accesses to one space may alias.

    Shared accesses all keep their order, since a volatile one looks like any other.
    """
    last_store: dict[str, int] = {}
    loads: dict[str, list[int]] = defaultdict(list)
    for position, op in enumerate(code):
        # A .CONSTANT load may rise above a store. It may not sink below one, which could be the
        # write of a kernel that updates its input in place.
        rises = "CONSTANT" in op.modifiers.get("order", "")
        discards = op.modifiers.get("evict") == "LU"  # a last use may drop what it has read
        for space in _ALIASES.get(op.form.space, (str(op.form.space),)):
            is_ordered = op.stores or discards or space == "shared"
            if space in last_store and (is_ordered or not rises):
                yield last_store[space], position
            if is_ordered:
                yield from ((load, position) for load in loads.pop(space, ()))
                last_store[space] = position
            else:
                loads[space].append(position)
