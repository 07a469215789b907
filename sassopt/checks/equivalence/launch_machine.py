"""Runs one step when some of the launch's values are known."""

import copy
import re
from collections.abc import Hashable
from functools import lru_cache

from sassopt.checks.equivalence.arithmetic.floors import WORD
from sassopt.checks.equivalence.arithmetic.launch import LaunchTerms
from sassopt.checks.equivalence.arithmetic.rules import CARRIES
from sassopt.checks.equivalence.machine import OWN_LANE, Machine
from sassopt.checks.equivalence.operators import Operator, identity
from sassopt.checks.equivalence.state import ACTIVE_MASK, BARRIERS, LOCAL, State
from sassopt.checks.equivalence.steps import Step
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Term, is_condition
from sassopt.isa.instruction import Instruction

_ADDRESS = ("base", "uniform", "offset", "scale")


class LaunchMachine(Machine):
    t: LaunchTerms

    def run(self, step: Step, address: int, state: State) -> Term | None:
        """Each operand is read in its simplest form, where the path and the guard hold."""
        t, slots, self._address = self.t, state.slots, address
        where = t.both(state.reach, state.known)
        guard = t.simplest(step.guard(t, slots), where) if step.guard else TRUE
        if guard is FALSE:
            return FALSE
        for slot in step.uniform_reads:
            self._note_uniform(slot, False, slots)
        if (
            step.kind != "effect" or step.op.form.mnemonic in OWN_LANE
        ):  # or another lane may read it
            where = t.both(where, guard)
        carries, args = CARRIES.get(step.op.operation, ()), []
        names = [*step.operator.names, *[""] * len(step.readers)]
        for name, read in zip(names, step.readers, strict=False):
            arg = read(t, slots)
            if is_condition(arg) and where.atoms & guard.atoms and step.kind != "effect":
                arg = t.given(arg, guard)
            args.append(arg if name in carries else t.simplest(arg, where))
        with t.anywhere(t.scope_of(where)):
            if access := _without_offset(step):
                return self._access(step, access, state, guard, args, where)
            if guard is TRUE and _is_broadcast(step) and args[0].kind in ("number", "estimate"):
                self._copy(step, state, guard, tuple(args))  # All lanes hold the same.
                return None
            return self._act(step, state, guard, tuple(args))

    def _access(
        self,
        step: Step,
        access: tuple[Hashable, Operator],
        state: State,
        guard: Term,
        args: list[Term],
        where: Term,
    ) -> Term | None:
        """Runs it as an access whose whole address is in one operand."""
        t, given = self.t, dict(zip(step.operator.sources, args, strict=True))
        plain = copy.copy(step)
        plain.operator = t.alike_operator(*access)
        address = [t.simplest(word, where) for word in self._address_words(step.op, given)]
        holder = max(("base", "uniform"), key=plain.operator.names.count)
        given = {word: arg for word, arg in given.items() if word[0] not in _ADDRESS}
        given |= {(holder, i): word for i, word in enumerate(address)}
        return self._act(
            plain, state, guard, tuple([given.get(w, t.zero) for w in plain.operator.sources])
        )

    def _address_words(self, op: Instruction, given: dict[tuple[str, int], Term]) -> list[Term]:
        t, scale = self.t, int(op.modifiers.get("scale", "")[1:] or 1)
        parts = [
            (w[1], scale if w[0] == "base" else 1, arg)
            for w, arg in given.items()
            if w[0] in _ADDRESS
        ]
        offset = op.immediate("offset")
        if op.form.space == "shared":
            return [t.sum([*[(k, arg) for _, k, arg in parts], (1, t.number(offset))])]
        total = (
            t.total([(WORD, t.form(a)) if high else (k, t.value(a)) for high, k, a in parts])
            + offset
        )
        return [t.low(total), t.low(t.floor(total, WORD))]

    def _gather(self, step: Step, state: State, guard: Term, args: Args) -> None:
        """A BSYNC does nothing if no branch has parted the lanes since its BSSY."""
        slots, (number,) = state.slots, step.barriers
        armed, active = slots.get(BARRIERS[number], FALSE), slots[ACTIVE_MASK]
        if armed.kind == "armed" and _has_stayed(active, armed.args[ACTIVE_MASK]):
            return self._disarm(step, state)
        super()._gather(step, state, guard, args)
        is_complete = armed.kind == "armed" and number not in self._program.broken
        if is_complete and slots[ACTIVE_MASK] is not armed.args[ACTIVE_MASK]:
            slots[ACTIVE_MASK] = self.t.make("gathered", None, (armed.args[ACTIVE_MASK], active))
        return None


def _is_broadcast(step: Step) -> bool:
    is_plain = step.op.form.name == "R2UR" and not any(step.op.modifiers.values())
    return is_plain and len(step.results) == 1 and not step.is_pinned


def _has_stayed(active: Term, earlier: Term) -> bool:
    """Whether it is all the lanes of an earlier one that have not exited."""
    work, seen = [active], {earlier}
    while work:
        if (active := work.pop()) in seen:
            continue
        seen.add(active)
        is_exit = active.kind == "split" and active.data.others_exit
        if not (is_exit or active.kind in ("passed", "gathered", "met", "choice")):
            return False
        work += active.args[1:] if active.kind == "choice" else active.args[:1]
    return True


@lru_cache(maxsize=1 << 12)
def _without_offset(step: Step) -> tuple[Hashable, Operator] | None:
    """For an access: what it does apart from how it adds up its address, and a plain operator.

    Local accesses keep their offsets, which tell that two of them commute.
    """
    op = step.op
    if (
        op.form.mnemonic not in OWN_LANE
        or op.form.mnemonic == "LDGSTS"
        or step.memories == (LOCAL,)
    ):
        return None
    if not op.operation or not {"base", "offset"} <= op.operands.keys() or step.is_pinned:
        return None
    widths = [op.width(name) for name in ("base", "uniform") if name in op.operands]
    if max(widths) != (1 if op.form.space == "shared" else 2):
        return None
    modifiers = {key: "" if key == "scale" else name for key, name in op.modifiers.items()}
    key = (
        re.sub(r"\{\w+\}", "", op.form.syntax.split()[0]),
        frozenset((key, name) for key, name in modifiers.items() if name),
        tuple([part for part in identity(op)[3] if part[0] not in _ADDRESS]),
    )
    return key, Operator(Instruction(op.form, modifiers, {**op.operands, "offset": 0}))
