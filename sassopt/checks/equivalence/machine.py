"""Runs one step on one lane's state."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from sassopt.checks.equivalence import calls
from sassopt.checks.equivalence.effects import STEERING, Effects, Gathering
from sassopt.checks.equivalence.formulas import operand
from sassopt.checks.equivalence.integers import ONES, in_order, is_number
from sassopt.checks.equivalence.lanes import stays_in_quad, takes_level_from_quad
from sassopt.checks.equivalence.operators import BYTES, is_warp_wide
from sassopt.checks.equivalence.state import (
    ACTIVE_MASK,
    BARRIER_REACHES,
    BARRIERS,
    GLOBAL,
    HISTORY,
    LAST_EFFECT,
    LOCAL,
    MEMORIES,
    SHARED,
    UNIFORM,
    Load,
    Product,
    Program,
    Record,
    State,
    typed,
    unknown,
)
from sassopt.checks.equivalence.steps import Step
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Term, is_condition
from sassopt.errors import Unsupported
from sassopt.ir.relocated import is_relocated
from sassopt.ir.supplied import ADDRESS_BANK
from sassopt.isa.formulas import BITS, is_reduction

OWN_LANE = (
    "LD",
    "LDG",
    "LDS",
    "LDGSTS",
    "ST",
    "STG",
    "STS",
    "ATOM",
    "ATOMG",
    "ATOMS",
    "RED",
    "REDG",
)
_BANK_BYTES = 1 << 16
_MEETINGS = ("BAR", "BSYNC", "WARPSYNC", "UCGABAR_ARV", "UCGABAR_WAIT")  # with inactive lanes


class Machine:
    """The second function's machine is given the first one's, whose numbering it shares."""

    def __init__(self, terms: Effects, first: "Machine | None", program: Program) -> None:
        self.t, self.record = terms, Record()
        self._program, self._exactness = program, program.exactness
        self._first_new = terms.first_new if first else len(terms)
        self._store_bits: dict[Hashable, int] = first._store_bits if first else {}
        self._old_votes = first.record.votes if first else -1
        self._address = 0
        self._unwritten: dict[Term | None, list[int]] = defaultdict(list)
        self._repeats: dict[Term, list[tuple[Term, int]]] = defaultdict(list)
        self.loops: Args = ()  # those that the step is in
        self.votes_won = TRUE  # the votes that have come out true on the way to the step
        self.stale_votes = 0  # new ones, of loops that have ended

    @property
    def new_votes(self) -> int:
        return self.record.votes & ~self._old_votes

    def run(self, step: Step, address: int, state: State) -> Term | None:
        """For a change of flow, the condition under which it is taken."""
        t, slots, self._address = self.t, state.slots, address
        guard = step.guard(t, slots) if step.guard else TRUE
        for slot in step.uniform_reads:
            self._note_uniform(slot, False, slots)
        if guard is not TRUE and step.kind in ("value", "copy", "constant"):
            slots = {slot: t.chosen(slots[slot], guard) for slot in step.reads if slot in slots}
        args = tuple([read(t, slots) for read in step.readers])
        return self._act(step, state, guard, args)

    def _act(self, step: Step, state: State, guard: Term, args: Args) -> Term | None:
        return _ACTIONS[step.kind](self, step, state, guard, args)

    def unwritten(self, slot: int, beside: Term | None) -> Term:
        """Named after the value that it is merged with, so that renaming leaves it the same."""
        if slot not in (slots := self._unwritten[beside]):
            slots.append(slot)
        return unknown(self.t, slot, "unwritten", (beside, slots.index(slot)))

    def _note_uniform(self, slot: int, writes: bool, slots: dict[int, Term]) -> None:
        access = writes, slots[ACTIVE_MASK], slots.get(slot, FALSE)
        self.record.uniform.setdefault(slot, set()).add(access)
        uses = self.record.voted_uses
        uses[access] = self.t.either(uses.get(access, FALSE), self.votes_won)

    def _write(self, slots: dict[int, Term], slot: int, guard: Term, value: Term) -> None:
        if guard is not TRUE:
            old = slots.get(slot) or self.unwritten(slot, value)
            value = self.t.choice(guard, value, self.t.chosen(old, self.t.negation(guard)))
        slots[slot] = value
        if slot in UNIFORM:
            self._note_uniform(slot, True, slots)

    def _write_words(self, step: Step, state: State, guard: Term, source: Term) -> None:
        for slot, word in step.results:
            value = self.t.make("word", word, (source,))
            if step.is_lane_guarded and slot in UNIFORM:  # another lane's write reaches this one
                old = state.slots.get(slot) or self.unwritten(slot, value)
                state.slots[slot] = typed(self.t, slot, self.t.make("either", None, (value, old)))
            self._write(state.slots, slot, guard, typed(self.t, slot, value))

    def _copy(self, step: Step, state: State, guard: Term, args: Args) -> None:
        for slot, (_, word) in step.results:
            self._write(state.slots, slot, guard, args[word])

    def _value(self, step: Step, state: State, guard: Term, args: Args) -> None:
        self._note_product(step, state, args)
        is_exact = self._address in self._exactness.voted
        for slot, word in step.results:
            value = self.t.result(step.operator, word, args, is_exact)
            self._hold(step, value)
            self._write(state.slots, slot, guard, value)

    def _hold(self, step: Step, term: Term) -> None:
        """A vote on one of the first function's terms is covered by what the first needs."""
        exact = self._exactness.voted if term.serial >= self._first_new else self._exactness.needed
        if step.operator.formula and self._address in exact:
            self.t.floats.hold(term)

    def _note_product(self, step: Step, state: State, args: Args) -> None:
        operator = step.operator
        if operator.name in ("FMUL", "FFMA"):
            self.record.products.append(Product(in_order(*args[:2]), state.reach, self._address))
        elif self.t.floats.mode and (formula := operator.formula) and formula.factors:
            a, b = (operand(self.t, operator, args, name) for name in formula.factors)
            if formula.result != BITS:
                self.record.products.append(Product((a, b), state.reach, self._address))

    def _constant(self, step: Step, state: State, guard: Term, args: Args) -> None:
        t, op, index = self.t, step.op, args[0] if args else self.t.zero
        bank, size = op.immediate("bank"), op.modifiers["size"]
        start = op.immediate("offset") if "offset" in op.operands else 0
        offset = start + index.data & ONES if is_number(index) else -1
        if table := self._program.tables.get(self._address):
            targets, _, bias = table
            index = t.add(index, t.number(-bias & ONES)) if bias else index
            is_slot = is_number(index) and index.data in range(0, 4 * len(targets), 4)
            words = [
                t.number(targets[index.data >> 2]) if is_slot else t.make("slot", targets, (index,))
            ]
        elif is_relocated(op) or offset not in range(0, _BANK_BYTES, BYTES[size]):
            return self._load(step, state, guard, args)
        elif BYTES[size] < 4:
            words = [t.constant_part(bank, offset, size)]
        else:
            words = [t.constant(bank, offset + 4 * word) for word in range(op.width("d"))]
        return self._copy(step, state, guard, tuple(words))

    def _code_address(self, step: Step, state: State, guard: Term, _: Args) -> None:
        """It equals nothing in the other function, so it serves only as a return address."""
        self._write_words(step, state, guard, self.t.make("address", (id(self), self._address)))

    def _abort(self, step: Step, state: State, guard: Term, args: Args) -> Term:
        """A call of `__assertfail`, which ends the launch."""
        pointers = [
            (self.t.constant(ADDRESS_BANK, at), self.t.constant(ADDRESS_BANK, at + 4))
            for at in self._program.assert_pointers
        ]
        named = zip(step.operator.names, args, strict=False)
        if tuple([arg for name, arg in named if name != "p"]) not in pointers:
            raise Unsupported(f"the CALL at {self._address:#06x} leaves the function")
        if (taken := self._branch(step, state, guard, args)) is not TRUE:
            raise Unsupported(f"the CALL at {self._address:#06x} has a condition")
        self._side_effect(step, state, guard, args)
        return taken

    def _load(self, step: Step, state: State, guard: Term, args: Args) -> None:
        t, slots = self.t, state.slots
        is_constant = "CONSTANT" in step.op.modifiers.get("order", "")
        last_effect = _before_shuffles(slots[LAST_EFFECT])
        seen = (last_effect,) if is_constant else tuple([slots[slot] for slot in step.memories])
        memory = seen[0] if len(seen) == 1 else t.make("all", None, seen)
        reach = t.both(state.reach, guard)
        if SHARED in step.memories:  # a volatile one looks like any other
            active = slots[ACTIVE_MASK]
            while active.kind == "split" and active.data.others_exit:  # Those lanes store no more.
                active = active.args[0]
            memory = t.make("all", None, (memory, active))
            if count := self._repeat(t.load(step.operator, memory, args), reach):
                memory = t.make("again", count, (memory,))
        if is_warp_wide(step.op):
            self._note_product(step, state, args)
            args = (t.make("warp", None, (slots[ACTIVE_MASK], *args)),)
        if takes_level_from_quad(step.op):
            args = tuple([t.make("quad", None, (arg,)) for arg in args])
        load = access = t.load(step.operator, memory, args)
        # Whether it faults does not depend on any store. But a last use may discard one.
        if step.op.form.space == "global" and not step.orders:
            access = t.load(step.operator, last_effect, args)
        if step.op.form.space == "texture" and "BINDLESS" not in step.op.form.name:
            named = zip(step.operator.names, args, strict=True)  # no coordinates can make it fault
            access = t.load(step.operator, memory, tuple([a for n, a in named if n == "handle"]))
        self._hold(step, load)
        stores, memories = state.stores * is_constant, step.memories
        self.record.loads.append(
            Load(access, reach, stores, self._address, self.loops, memories, step.orders)
        )
        self._write_words(step, state, guard, load)

    def _repeat(self, load: Term, reach: Term) -> int:
        """A number that tells a load from the same one earlier on any of its paths."""
        earlier = self._repeats[load]
        self.t.budget.spend(len(earlier))
        count = max(
            (n + 1 for old, n in earlier if self.t.both(old, reach) is not FALSE), default=0
        )
        earlier.append((reach, count))
        return count

    def _cross(self, step: Step, state: State, guard: Term, args: Args) -> Term:
        """Into another function, whose code may hold a barrier."""
        if (taken := self._branch(step, state, guard, args)) is not TRUE and step.kind == "call":
            raise Unsupported(f"the CALL at {self._address:#06x} has a condition")
        self._check_single(state.reach.atoms & self.new_votes)
        left = calls.barriers_in(self.t, state.slots) if step.kind == "leave" else ()
        self._side_effect(step, state, guard, (*args, *left))
        if step.kind == "call":
            calls.come_back(self.t, state.slots, state.slots[LAST_EFFECT])
        return taken

    def _store(self, step: Step, state: State, guard: Term, args: Args) -> None:
        if step.results:
            raise Unsupported(f"the store at {self._address:#06x} has a result")
        if step.memories != (LOCAL,):  # lanes that run together see each other's stores
            args = (*args, state.slots[ACTIVE_MASK])
        for slot in step.memories:
            state.slots[slot] = self.t.store(step.operator, state.slots[slot], guard, args)
        self.record.places.setdefault((step.operator, guard, *args), (self._address, state.reach))
        if GLOBAL in step.memories:
            self._note_write(step, state, guard, args)
            count, bits = 0, self._store_bits
            while (bit := bits.setdefault((step.operator, count), 1 << len(bits))) & state.stores:
                count += 1
            self.t.budget.spend(count // 8)
            state.stores |= bit

    def _note_write(self, step: Step, state: State, guard: Term, args: Args) -> None:
        place = self.t.make("place", step.operator, args[: step.operator.addressing[1]])
        self.record.writes.append(
            Load(place, self.t.both(state.reach, guard), 0, self._address, self.loops)
        )

    def _vote(self, step: Step, state: State, guard: Term, args: Args) -> None:
        t, active = self.t, state.slots[ACTIVE_MASK]
        if step.op.modifiers["mode"] == "ALL":
            value = t.vote(active, args[0])
        else:
            value = t.negation(t.vote(active, t.negation(args[0])))
        self.record.votes |= value.atoms
        self._copy(step, state, guard, (value,))

    def _arm(self, step: Step, state: State, *_: object) -> None:
        (number,) = step.barriers
        history = tuple([state.slots[slot] for slot in HISTORY])
        state.slots[BARRIERS[number]] = self.t.make("armed", None, history)
        state.slots[BARRIER_REACHES[number]] = state.reach

    def _disarm(self, step: Step, state: State, *_: object) -> None:
        for number in step.barriers:
            state.slots[BARRIERS[number]] = self.t.make("disarmed")
            state.slots[BARRIER_REACHES[number]] = FALSE

    def _gather(self, step: Step, state: State, guard: Term, args: Args) -> None:
        """Where all lanes come back and none has had an effect, a BSYNC just undoes the split."""
        slots, (number,) = state.slots, step.barriers
        armed, reach = slots.get(BARRIERS[number], FALSE), slots.get(BARRIER_REACHES[number], FALSE)
        quiet = armed.kind == "armed" and all(
            slots[s] is armed.args[s] for s in (LAST_EFFECT, *MEMORIES)
        )
        if quiet and reach is state.reach:
            slots[ACTIVE_MASK] = armed.args[ACTIVE_MASK]
        else:
            self._check_single(state.reach.atoms & self.new_votes & ~reach.atoms)
            self._side_effect(step, state, guard, args)
            if armed.kind == "armed":
                comes_back = self.t.implication(reach, state.reach)
                gathering = Gathering(slots[LAST_EFFECT], armed.args, comes_back)
                for slot in (LAST_EFFECT, ACTIVE_MASK):
                    self.t.gatherings.setdefault(slots[slot], gathering)
        self._disarm(step, state)

    def _check_single(self, votes: int) -> None:
        if votes:
            raise Unsupported(f"lanes that voted apart may miss each other at {self._address:#06x}")

    def _side_effect(self, step: Step, state: State, guard: Term, args: Args) -> Term:
        """Its operands count even where its guard is false, if another lane may read them."""
        t, slots = self.t, state.slots
        meets = step.kind == "effect" and step.op.form.mnemonic in _MEETINGS
        parting = self.new_votes if meets else self.stale_votes
        self._check_single(state.reach.atoms & parting)
        barriers = [slots.get(BARRIERS[number], t.make("disarmed")) for number in step.barriers]
        if is_reduction(step.op):
            self._note_write(step, state, guard, args)
        if step.op.form.mnemonic in (*OWN_LANE, "R2UR"):
            args = tuple([t.choice(guard, a, FALSE if is_condition(a) else t.zero) for a in args])
        passed = None
        if t.by_quads and stays_in_quad(step.op):  # its source then counts only in its result
            passed, args = t.make("quad", None, args), ()
        history = [slots[slot] for slot in HISTORY]
        effect = t.make("effect", step.operator, (*history, guard, *args, *barriers))
        self.record.places.setdefault(effect, (self._address, state.reach))
        slots[LAST_EFFECT] = effect
        is_shuffle = step.op.operation == "SHFL"  # A global load may cross one.
        state.stores *= is_shuffle or is_reduction(step.op)  # which a fast path may drop
        if step.op.form.mnemonic not in OWN_LANE:
            slots[ACTIVE_MASK] = t.make("passed", step.operator, (slots[ACTIVE_MASK],))
        self._hold(step, effect)
        if step.op.form.mnemonic in STEERING and self.loops:
            t.steering |= dict.fromkeys((effect, slots[ACTIVE_MASK]), self.loops[-1])
        for slot in (SHARED, LOCAL) if is_shuffle else MEMORIES:
            slots[slot] = t.make("word", slot, (effect,))
        for number in step.barriers:
            slots[BARRIERS[number]] = t.make("word", BARRIERS[number], (effect,))
        source = t.make("all", None, (effect, passed)) if passed else effect
        self._write_words(step, state, guard, source)
        return t.atom(t.make("word", "taken", (effect,))) if step.op.form.flow else TRUE

    def _branch(self, step: Step, _: State, guard: Term, args: Args) -> Term:
        names = step.operator.names
        for name in ("p", "condition"):
            guard = self.t.both(guard, args[names.index(name)]) if name in names else guard
        return guard


def _before_shuffles(effect: Term) -> Term:
    while effect.kind == "effect" and effect.data.op.operation == "SHFL":
        effect = effect.args[LAST_EFFECT]
    return effect


_ACTIONS: Mapping[str, Callable[[Machine, Step, State, Term, Args], Term | None]] = {
    "nothing": lambda *_: None,
    "copy": Machine._copy,
    "value": Machine._value,
    "constant": Machine._constant,
    "address": Machine._code_address,
    "abort": Machine._abort,
    "load": Machine._load,
    "store": Machine._store,
    "call": Machine._cross,
    "leave": Machine._cross,
    "vote": Machine._vote,
    "arm": Machine._arm,
    "disarm": Machine._disarm,
    "gather": lambda machine, *rest: machine._gather(*rest),
    "effect": Machine._side_effect,
    "branch": Machine._branch,
}
