"""Terms for memory, for ordered effects, and for the lanes that run together.

A memory is the chain of its stores. Side effects form one more chain, each with all that it can
see. An active mask's term tells which branches left these lanes together.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from sassopt.checks.equivalence.lanes import unless_zero
from sassopt.checks.equivalence.operators import Operator
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Budget, Term
from sassopt.checks.equivalence.values import Values
from sassopt.isa.float_mode import FloatMode

STEERING = ("BSYNC", "BREAK", "YIELD")
_WINDOW = 64  # the most stores that an access is moved over


class Side(NamedTuple):
    """Of a branch. Any two conditions agree in a lane that meets both, so `way` must part them."""

    way: int
    others_exit: bool


class Gathering(NamedTuple):
    """A BSYNC that counts as a side effect."""

    effect: Term
    history: Args  # at its BSSY
    comes_back: Term  # the condition under which a lane that passed the BSSY gets here


class Effects(Values):
    def __init__(self, budget: Budget, float_mode: FloatMode, by_quads: bool) -> None:
        super().__init__(budget, float_mode)
        self.by_quads = by_quads  # whether a shuffle within quads is followed like a value
        self.has_silent_stores = False
        # Both go by an effect, and by the active mask behind it. One that steers has its loop's.
        self.gatherings: dict[Term, Gathering] = {}
        self.steering: dict[Term, Term] = {}
        # New ones that only a fast path makes. Nothing else would show that they are divisions.
        self.fast_choices: set[Term] = set()
        self.loads_at: dict[Hashable, dict[Term, None]] = defaultdict(dict)  # see `place`

    def constant(self, bank: int, offset: int) -> Term:
        return self.make("constant", (bank, offset))

    def constant_part(self, bank: int, offset: int, size: str) -> Term:
        """A byte or a half, extended to a word."""
        return self.make("constant", (bank, offset, size))

    def simplest(self, term: Term, where: Term) -> Term:
        """A term with the same value wherever a condition holds. See `arithmetic`."""
        return term

    def merged(self, term: Term, is_first: bool) -> Term:
        """What stands for a choice that was made where two paths meet."""
        return term

    def is_uniform(self, condition: Term) -> bool:
        """Whether it is known to be the same in all lanes of a warp."""
        return False

    def load(self, operator: Operator, memory: Term, args: Args) -> Term:
        """It sees no store that has its base and other bytes."""
        below, stores = _same_base(operator, memory, args)
        for store in reversed(stores):
            if _overlap(operator, store.data):
                below = self.make("store", store.data, (below, *store.args[1:]))
        load = self.make("load", operator, (below, *args))
        if operator.op.form.mnemonic == "LDG" and operator.extent:
            self.loads_at[place(operator, args)][load] = None
        return load

    def store(self, operator: Operator, memory: Term, guard: Term, args: Args) -> Term:
        """Stores to one base are kept in the order of their offsets, as far as they commute."""
        if guard is FALSE:
            return memory
        if self.is_silent(operator, memory, guard, args):
            self.has_silent_stores = True
            return memory
        later = []
        for store in _same_base(operator, memory, args)[1]:
            assert operator.extent
            if store.data.extent.start < operator.extent.stop:
                break
            later.append(store)
            memory = store.args[0]
        memory = self.make("store", operator, (memory, guard, *args))
        for store in reversed(later):
            memory = self.make("store", store.data, (memory, *store.args[1:]))
        return memory

    def equals(self, a: Term, b: Term) -> Term:
        same = super().equals(a, b)
        if self.zero in (a, b):
            return self.either(same, self.negation(unless_zero(self, b if a is self.zero else a)))
        return same

    def is_silent(self, operator: Operator, memory: Term, guard: Term, args: Args) -> bool:
        """Whether a global store writes just what a load of those bytes would give."""
        if operator.op.form.mnemonic != "STG" or not operator.extent:
            return False
        count = operator.addressing[1]
        words = [self.chosen(word, guard) for word in args[count:-1]]  # the last is the mask
        if words[0].kind != "word" or (load := words[0].args[0]).kind != "load":
            return False
        reader, address, conditions = load.data, load.args[1 : 1 + count], load.args[1 + count :]
        return (
            reader.op.form.mnemonic == "LDG"
            and reader.modifiers.get("evict") != "LU"  # which may have dropped those bytes
            and (reader.extent, reader.addressing[0]) == (operator.extent, operator.addressing[0])
            and address == args[:count]
            and all(condition is TRUE for condition in conditions)
            and self.load(reader, memory, load.args[1:]) is load
            and words == [self.make("word", w, (load,)) for w in reader.results if w[0] == "d"]
        )

    def vote(self, active: Term, p: Term) -> Term:
        """Whether `p` holds in all active lanes."""
        return p if p in (TRUE, FALSE) else self.atom(self.make("vote", None, (active, p)))

    def split(self, active: Term, condition: Term, side: Side) -> Term:
        if condition is TRUE:
            return active
        return self.make("split", side, (active, condition))

    def met(self, condition: Term, yes: Term, no: Term) -> Term:
        """Two sets of lanes at one address, which is more than each at its own copy of the code."""
        if condition is TRUE or yes is no:
            return yes
        if condition is FALSE:
            return no
        return self.make("met", None, (self.choice(condition, yes, no),))

    def rebuilt(self, term: Term, args: Args) -> Term:
        """The term with other arguments, in normal form. An atom gives a condition."""
        match term.kind:
            case "result":
                return self.result_like(term, args)
            case "choice":
                return self.choice(*args)
            case "add":
                return self.add(*args)
            case "multiply":
                return self.multiply(*args)
            case "mask":
                return self.mask(args[0], *term.data)
            case "logic":
                return self.logic(term.data, args)
            case "equals":
                return self.equals(*args)
            case "less":
                return self.less(term.data, *args)
            case "load":
                return self.load(term.data, args[0], args[1:])
            case "store":
                return self.store(term.data, args[0], args[1], args[2:])
            case "split":
                return self.split(args[0], args[1], term.data)
        return self.make(term.kind, term.data, args)


def place(operator: Operator, args: Args) -> Hashable:
    """The bytes that a global access covers."""
    shape, count = operator.addressing
    return operator.extent, shape, args[:count]


def _same_base(operator: Operator, memory: Term, args: Args) -> tuple[Term, list[Term]]:
    """The latest stores, as long as they have this access's base, and the memory before them.

    Only in local memory. Elsewhere two offsets may be one address in two lanes, and the program may
    rely on their order, since a converged `__syncwarp` leaves no instruction.
    """
    stores: list[Term] = []
    is_local = operator.op.form.space == "local"
    while is_local and operator.extent and memory.kind == "store" and len(stores) < _WINDOW:
        count = operator.addressing[1]
        if not memory.data.extent or memory.data.addressing != operator.addressing:
            break
        if memory.args[2 : 2 + count] != args[:count]:
            break
        stores.append(memory)
        memory = memory.args[0]
    return memory, stores


def _overlap(a: Operator, b: Operator) -> bool:
    assert a.extent
    assert b.extent
    return a.extent.start < b.extent.stop and b.extent.start < a.extent.stop
