"""Tells an ordinary clamp, such as a ReLU, from a test for a NaN or an infinity.

Both turn a NaN into a number. A clamp gives its bound, as it does for many finite values, so its
result does not say that there was a NaN. That fails if the bound is a sentinel, or if no finite
value comes near it, as in `saturate(x - x + 1)`. Such code counts as a test.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator

from sassopt.ir.flow import Flow
from sassopt.isa.formulas import formula_of
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import PT, Location, Operand, Register

_MAX_BOUND = 256.0  # a byte's range; a greater one guards against overflow
_MIN_FACTOR = 2.0**-20  # a lesser one brings only an infinity to the bound
_PRODUCTS = ("FMUL", "FFMA")
_RELATIONS = ("LT", "LE", "GT", "GE")
Root = object  # stands for a value and for its scaled and clamped versions


def find_clamps(flow: Flow) -> set[int]:
    """The index of each minimum, maximum and compare with a moderate bound.

    A select on such a compare is among them if it gives the compared value or that bound, as in
    `x < 0 ? 0 : x`, or scales the value, as a leaky ReLU does.
    """
    return {index for block in flow.blocks for index in _BlockClamps(flow, block).found()}


class _BlockClamps:
    def __init__(self, flow: Flow, block: range) -> None:
        self.roots: dict[Location, Root] = defaultdict(object)
        self.compares: dict[Location, tuple[Root, float]] = {}  # by predicate
        self.parts: list[tuple[int, Root, float]] = []
        self.hidden: dict[Location, float] = {}  # the number that a NaN there has been turned into
        self.split: set[Root] = set()  # where it has become two, which no finite value does
        for index in block:
            self._visit(index, flow.code[index])

    def found(self) -> Iterator[int]:
        """A negative bound with no positive one beside it is a sentinel, as in `fmaxf(x, -1)`."""
        two_sided = {root for _, root, bound in self.parts if bound > 0}
        for index, root, bound in self.parts:
            if (bound >= 0 or root in two_sided) and root not in self.split:
                yield index

    def _visit(self, index: int, op: Instruction) -> None:
        bounded = self._bounded(op) if _is_bounding(op) else self._selected(op)
        followed = bounded or (self._bounded(op) if op.operation == "FMUL" else None)
        if bounded and is_min_or_max(op) and not op.modifiers.get("nan"):
            (place,) = op.locations("a") + op.locations("b")
            if self.hidden.setdefault(place, bounded[1]) != bounded[1]:
                self.split.add(bounded[0])
        for access in op.writes:
            self.hidden.pop(access.location, None)
            self.roots.pop(access.location, None)
            self.compares.pop(access.location, None)
        if bounded:
            self.parts.append((index, *bounded))
        if bounded and op.operation == "FSETP":
            self.compares.update(dict.fromkeys(op.locations("pd"), bounded))
        elif followed:
            self.roots.update(dict.fromkeys(op.locations("d"), followed[0]))

    def _root(self, op: Instruction, name: str) -> Root | None:
        operand = op.operands[name]
        is_plain = isinstance(operand, Register) and not operand.absolute
        return self.roots[places[0]] if is_plain and (places := op.locations(name)) else None

    def _bounded(self, op: Instruction) -> tuple[Root, float] | None:
        """Its two sources, if they are a value and a moderate constant."""
        for value, other in ("ab", "ba"):
            root, bound = self._root(op, value), number_in(op.operands[other])
            if root and bound is not None and abs(bound) <= _MAX_BOUND and not op.is_guarded:
                return root, bound
        return None

    def _selected(self, op: Instruction) -> tuple[Root, float] | None:
        is_select = op.operation in ("FSEL", "SEL") and not op.is_guarded
        predicates = op.locations("p" if is_select else "guard")
        if not (predicates and (compare := self.compares.get(predicates[0]))):
            return None
        root, bound = compare
        if is_select:
            follows = [self._root(op, name) is root for name in "ab"]
            is_bound = [number_in(op.operands[name]) == bound for name in "ab"]
            return compare if any(follows) and sum(follows + is_bound) == 2 else None
        is_scaled = op.operation == "FMUL" and number_in(op.operands["b"]) and not bound
        return compare if is_scaled and self._root(op, "a") is root is self._root(op, "d") else None


def _is_bounding(op: Instruction) -> bool:
    if op.operation == "FSETP":
        is_alone = op.operands["p"] == PT and op.modifiers["combine"] == "AND"
        return is_alone and op.modifiers["compare"][:2] in _RELATIONS
    return is_min_or_max(op)


def is_min_or_max(op: Instruction) -> bool:
    is_plain = op.operation == "FMNMX" and not op.modifiers.get("xorsign")
    return is_plain and "c" not in op.operands


def probed(op: Instruction) -> tuple[str, ...]:
    """The sources whose finite values this arithmetic confines to a range, as `|x|` and `x - x` do.

    A clamp's bound may lie outside that range, and then only a NaN or an infinity gives it.
    """
    if op.operation == "MUFU":
        return () if op.modifiers["function"] == "RCP" else ("b",)
    found = [name for name in "abc" if getattr(op.operands.get(name), "absolute", False)]
    for value, other in ("ab", "ba"):
        factor = number_in(op.operands.get(other)) if op.operation in _PRODUCTS else None
        is_tiny = factor is not None and abs(factor) < _MIN_FACTOR
        partner = op.locations(other if factor is None else "c")
        if op.locations(value) and (is_tiny or op.locations(value) == partner):
            found.append(value)
    return tuple(found)


def multiplies_by_zero(op: Instruction) -> bool:
    """Source code does that only to tell a finite value from the others."""
    if op.operation not in _PRODUCTS:
        factors = formula.factors if (formula := formula_of(op)) else ()
        return any(isinstance(f := op.operands.get(n), Register) and f.is_null for n in factors)
    return any(
        op.locations(value) and number_in(op.operands[other]) == 0 for value, other in ("ab", "ba")
    )


def number_in(operand: Operand | None) -> float | None:
    """The single that an immediate or RZ holds."""
    if isinstance(operand, int):
        return float(struct.unpack("<f", struct.pack("<I", operand & 0xFFFFFFFF))[0])
    return 0.0 if isinstance(operand, Register) and operand.is_null else None
