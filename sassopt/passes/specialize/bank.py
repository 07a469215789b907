"""Loads of the constant banks into uniform registers, made once, at the start of the kernel.

The warp is converged there. Each gets registers that nothing else uses, so lanes that part later
cannot overwrite them for one another.
"""

from collections.abc import Callable
from dataclasses import replace

from sassopt.ir.body import Body
from sassopt.ir.ssa import Block, Op, Value, block_of, new_op
from sassopt.ir.structure import Structure
from sassopt.isa.operands import FILE_SIZES, Constant, Location
from sassopt.isa.targets import Target
from sassopt.passes.specialize.ranges import Ranges
from sassopt.passes.steps.scope import Scope

_OFTEN = 0.5  # of the warps; a load that fewer make stays where it is
_FIRST_FREE, _KEPT_FREE = 4, 8  # ptxas leaves UR0 to UR3 alone; and the allocator needs some


def has_uniform_loads(target: Target) -> bool:
    return target.has("ULDC") or target.has("LDCU")


def uniform_load(
    target: Target,
    place: Constant,
    words: tuple[Value, ...],
    origin: int | None,
    is_byte: bool = False,
) -> Op:
    name, size = (
        "ULDC" if target.has("ULDC") else "LDCU",
        ".U8" if is_byte else ".64" * (len(words) == 2),
    )
    load = new_op(target, f"{name}{size} UR0, c[{place.bank:#x}][{place.offset:#x}]", origin)
    return replace(load, outputs={"d": words})


class BankLoads:
    def __init__(self, body: Body, entry: Block) -> None:
        self.body, self.entry = body, entry
        homes = {value.home for op in body.ops for value in (*op.uses, *op.results)}
        even = range(_FIRST_FREE, FILE_SIZES["UR"] - _KEPT_FREE, 2)
        self._free = [n for n in even if homes.isdisjoint([("UR", n), ("UR", n + 1)])]
        self._loads: dict[Constant, Op] = {}

    def hoist(
        self,
        structure: Structure,
        ranges: Ranges,
        scope: Scope,
        frequency: Callable[[Block], float],
    ) -> None:
        for op in structure.ops:
            if op in self._loads.values() or not op.results or op.results[0].home.file != "UR":
                continue
            place = (
                ranges.bank_place(op)
                if op.instruction.modifiers.get("size") in ("", "64")
                else None
            )
            is_hot = frequency(block_of(op)) >= _OFTEN * frequency(self.entry)
            if (
                place
                and is_hot
                and not op.instruction.is_guarded
                and scope.may_delete(op)
                and self._free
            ):
                words = self._loaded(Constant(place[0], place[1] // 8 * 8))[place[1] % 8 // 4 :]
                for old, new in zip(op.results, words, strict=False):
                    self.body.rename(old.users, {old: new})

    def _loaded(self, place: Constant) -> tuple[Value, ...]:
        if not (load := self._loads.get(place)):
            first = self._free.pop()
            words = tuple(Value(Location("UR", first + n)) for n in (0, 1))
            load = self._loads[place] = uniform_load(self.body.target, place, words, 0)
        if not load.block:  # it is new, or was dead
            self.body.insert(self.entry, [load], next(iter(self.entry.ops), None))
        return load.results
