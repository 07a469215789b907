"""Code as chains of units that all run once: plain instructions, and nests of control flow.

A nest is a stretch of code that is entered only at its start and left only at its end: a diamond,
a loop, or a call, with the convergence barriers that it sets. It has no wall but its own branches,
so it can be moved, copied or dropped whole. Instructions are named by their index.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain as joined

from sassopt.ir.liveness import Liveness
from sassopt.isa.instruction import Instruction
from sassopt.isa.usage import UNIFORM_MASK

MAX_NEST = 2000  # instructions
_ARMING = ("BMOV_CLEAR", "BSSY")
_BARRIER_FORMS = (*_ARMING, "BSYNC", "BREAK")


@dataclass(frozen=True)
class Nest:
    header: tuple[int, ...]  # what sets its barriers, which ptxas puts among earlier instructions
    body: range

    @property
    def indices(self) -> list[int]:
        return [*self.header, *self.body]


Unit = int | Nest
Chain = Sequence[Unit]


def span_of(chain: Chain) -> range:
    first = min(unit if isinstance(unit, int) else unit.indices[0] for unit in chain)
    return range(first, chain[-1] + 1 if isinstance(chain[-1], int) else chain[-1].body.stop)


class Nests:
    """Of the `allowed` instructions alone."""

    def __init__(self, liveness: Liveness, allowed: Container[int]) -> None:
        self.liveness, self.flow, self.allowed = liveness, liveness.flow, allowed
        self.code = self.flow.code
        # What each instruction names within its routine, and what names each place.
        self.targets = {
            i: t for i, t in self.flow.code_addresses.items() if not liveness.is_call(i)
        }
        self._sources: dict[int, list[int]] = defaultdict(list)
        for index, target in self.flow.code_addresses.items():
            self._sources[target].append(index)
        for index, op in enumerate(self.code):
            is_indirect = op.form.flow in ("switch", "pointer_call")
            for target in self.flow.successors[index] if is_indirect else ():
                self._sources[target].append(index)
        self.chains_in = cache(self._chains_in)
        self._is_pure = cache(self._is_pure_routine)

    def chains(self) -> Iterator[Chain]:
        """Each comes before those within its nests."""
        parents: list[Nest | None] = [None]
        for parent in parents:
            for chain in self.chains_in(parent):
                yield chain
                parents += [unit for unit in chain if isinstance(unit, Nest)]

    def children(self, nest: Nest) -> list[Nest]:
        return [unit for chain in self.chains_in(nest) for unit in chain if isinstance(unit, Nest)]

    def is_control(self, index: int) -> bool:
        """Whether it steers lanes within a nest."""
        op = self.code[index]
        if op.form.name in _BARRIER_FORMS:
            return not op.is_guarded or op.form.name == "BREAK"
        plain = not any(name not in ("", "NOINC") for name in op.modifiers.values())
        return bool(op.form.flow) and index in self.targets and plain and not op.writes

    def _chains_in(self, parent: Nest | None) -> list[Chain]:
        span = parent.body if parent else range(len(self.code))
        chains: list[list[Unit]] = [[]]
        index = span.start
        while index < span.stop:
            last = chains[-1][-1] if chains[-1] else None
            inside = last.indices if isinstance(last, Nest) else ()
            entries = [source for source in self._sources.get(index, ()) if source not in inside]
            back = [source for source in entries if source >= index]
            is_parent = parent is not None and index == span.start
            loop = self._nest((), index, max(back) + 1) if back and not is_parent else None
            if entries and (not loop or back != entries):
                chains.append([])
            units = [loop] if loop else self._units_at(index, is_parent)
            if units:
                chains[-1] += units
            else:
                chains.append([])
            index = span_of(units).stop if units else index + 1
        return [chain for chain in chains if chain]

    def _units_at(self, index: int, is_parent: bool) -> list[Unit]:
        """Nothing at a wall. A nest comes after the instructions that its header passes."""
        if self._is_plain(index):
            return [index]
        end = index
        while end == index or (end not in self.flow.leaders and end < len(self.code)):
            if self.code[end].form.name not in _ARMING and (
                end == index or not self._is_plain(end) or self.code[end].stores
            ):
                break
            end += 1
        header = tuple(i for i in range(index, end) if self.code[i].form.name in _ARMING)
        nest = self._nest(header, end, end + 1) if header or not is_parent else None
        return [*(i for i in range(index, end) if i not in header), nest] if nest else []

    def _is_plain(self, index: int) -> bool:
        free = index in self.allowed and index in self.flow.reachable
        return free and not self.code[index].is_wall and index not in self.flow.code_addresses

    def _nest(self, header: tuple[int, ...], start: int, stop: int) -> Nest | None:
        """The least one with this header, and a body that reaches from `start` to `stop`."""
        armed: set[int] = set()
        for index in joined(header, range(start, min(len(self.code), start + MAX_NEST))):
            if index >= stop:
                nest = Nest(header, range(start, stop))
                return nest if self._is_complete(nest, armed) else None
            # Other code may name the start, but may not land behind a header.
            sources = self._sources.get(index, ()) if index >= start + (not header) else ()
            if not self._fits(index, armed) or any(s < start and s not in header for s in sources):
                return None
            target = self.targets.get(index, stop)
            if target < start:
                return None
            stop = max(stop, target, *(source + 1 for source in sources))
        return None

    def _is_complete(self, nest: Nest, armed: Container[int]) -> bool:
        """Whether it sets each barrier that it clears, and has each call's return address."""
        moves = self.flow.address_moves
        returns = {moves[index] for index in nest.body if index in moves}
        cleared = (self.code[i] for i in nest.indices if self.code[i].form.name == "BMOV_CLEAR")
        calls = filter(self.liveness.is_call, nest.body)
        return all(op.immediate("barrier") in armed for op in cleared) and all(
            index + 1 in returns for index in calls
        )

    def _fits(self, index: int, armed: set[int]) -> bool:
        """Whether a nest may hold it, given the barriers that the nest has set so far."""
        op = self.code[index]
        if index not in self.allowed or index not in self.flow.reachable:
            return False
        if self.liveness.is_call(index):
            return op.form.flow == "call" and self._is_pure(self.flow.targets[index])
        if op.form.name == "BSSY":
            armed.add(op.immediate("barrier"))
        elif op.form.name in ("BSYNC", "BREAK") and op.immediate("barrier") not in armed:
            return False
        return not op.is_wall or self.is_control(index)

    def _is_pure_routine(self, entry: int) -> bool:
        """Whether it only computes each lane's own registers, and surely returns."""
        return all(
            self._only_computes(index, self.code[index])
            for span in self.liveness.routine(entry)
            for index in span
        )

    def _only_computes(self, index: int, op: Instruction) -> bool:
        if self.liveness.effect(index).writes & UNIFORM_MASK:  # as a recursive call may
            return False
        if self.liveness.is_call(index):
            return op.form.flow == "call" and self._is_pure(self.flow.targets[index])
        if op.is_wall and op.form.flow != "return":
            return self.is_control(index) and self.targets.get(index, index + 1) > index
        return op.form.space in (None, "constant")
