"""One instruction, made ready to run on a state."""

from collections.abc import Callable, Hashable, MutableMapping, Sequence
from functools import cache
from weakref import WeakValueDictionary

from sassopt.checks.equivalence import calls
from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.integers import ONES, SIGN
from sassopt.checks.equivalence.operators import Operator, identity, is_warp_wide
from sassopt.checks.equivalence.state import (
    BARRIER_REACHES,
    BARRIERS,
    GLOBAL,
    HISTORY,
    LOCAL,
    MEMORIES,
    SHARED,
    UNIFORM,
    slot_of,
    unknown,
)
from sassopt.checks.equivalence.terms import TRUE, Term
from sassopt.errors import Unsupported
from sassopt.ir.relocated import is_relocated
from sassopt.isa.control import Control
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import PREDICATE_FILES, PT, Constant, Location, Register

Reader = Callable[[Effects, dict[int, Term]], Term]
SPACES = {
    None: (),
    "constant": (),
    "global": (GLOBAL,),
    "texture": (GLOBAL,),
    "shared": (SHARED,),
    "local": (LOCAL,),
}  # any other may be any memory
_COMMITS = ("LDGDEPBAR", "UTMACMDFLUSH")
CODE_READERS = ("LEPC", "RPCMOV")  # their values depend on where the code lies
LATE = ("GMMA", "LDTM", "STTM")  # they use their registers until a later side effect
UNIFORM_BRANCHES = ("BRA_UNIFORM", "BRXU")
_CONSTANT_LOADS = ("LDC", "ULDC", "ULDC_INDEXED", "LDCU", "LDCU_FIRST", "LDCU_INDEXED")
_CONVERGENCE = {
    **dict.fromkeys(("BSSY", "BSSY_IF"), "arm"),
    **dict.fromkeys(("BSYNC", "BSYNC_IF"), "gather"),
    "BMOV_CLEAR": "disarm",
}
# Those of `__assertfail`: two pointers, a line number, a pointer, and a 64-bit size.
_ASSERT_ARGUMENTS = [Location("R", number) for number in (4, 5, 6, 7, 8, 10, 11, 12, 13)]
_NO_CONTROL = Control()
_MAX_REMEMBERED = 1 << 15

_steps: dict[Hashable, "Step"] = {}  # `patch` proves many versions that have most words in common
_operators: MutableMapping[Hashable, Operator] = WeakValueDictionary()


def step_of(op: Instruction, word: int, pinned: bool) -> "Step":
    """`word` has just that of its control word which counts. `pinned` makes it a side effect."""
    if (step := _steps.get(key := (op.form, word, pinned))) is None:
        if len(_steps) > _MAX_REMEMBERED:
            _steps.clear()
        step = _steps[key] = _new_step(op, pinned)
    return step


def named_scoreboard(op: Instruction) -> Hashable:
    """The part of a control word that a DEPBAR counts on, where it closes a group of copies."""
    return (op.control.write, op.control.read) if op.form.mnemonic in _COMMITS else None


def _new_step(op: Instruction, pinned: bool) -> "Step":
    operands = {**op.operands, "target": 0} if "target" in op.operands else op.operands
    bare = Instruction.of_word(None, op.variant, operands, _NO_CONTROL, None)
    key = identity(bare), named_scoreboard(op), pinned and tuple(operands.items())
    return Step(bare, _operators.get(key) or _operators.setdefault(key, Operator(bare)), pinned)


class Step:
    def __init__(self, op: Instruction, operator: Operator, pinned: bool) -> None:
        if op.form.mnemonic == "RPCMOV":
            raise Unsupported(f"{op.form.mnemonic} handles a code address")
        self.op, self.operator, self.is_pinned = op, operator, pinned
        self.kind = "effect" if pinned and not op.form.flow else _kind(op, operator)
        self.guard = _reader(op, operator, "guard", 0) if op.is_guarded else None
        self.readers = [_reader(op, operator, *word) for word in operator.sources]
        self.results = [
            (slot_of(op.locations(name)[i]), (name, i))
            for name, i in operator.results
            if op.locations(name)
        ]
        self.memories = SPACES.get(op.form.space, MEMORIES)
        discards = op.modifiers.get("evict") == "LU"  # a last use may drop what it has read
        self.orders = tuple(slot for slot in self.memories if discards or slot == SHARED)
        self.barriers = operator.barriers
        self.is_lane_guarded = op.is_guarded and op.register("guard").file == "P"
        if len({slot for slot, _ in self.results}) < len(self.results):
            raise Unsupported(f"a {op.form.mnemonic} writes one register twice")
        sources = ["guard", *operator.names]
        if op.merges:  # its predicate result depends on the old one
            self.readers.append(_unsigned_reader(op, "pd", 0))
            sources.append("pd")
        self.reads = [slot_of(place) for name in sources for place in op.locations(name)]
        if self.kind == "abort":
            self.readers += map(_register_reader, _ASSERT_ARGUMENTS)
            self.reads += map(slot_of, _ASSERT_ARGUMENTS)
        if self.kind in ("call", "leave"):
            self.readers += map(_register_reader, calls.passed_registers(op))
            self.reads += map(slot_of, calls.passed_registers(op))
        self.uniform_reads = [slot for slot in self.reads if slot in UNIFORM]
        self.masks = self._masks()

    def _masks(self) -> tuple[int, int]:
        """The slots that it may read, and those that it may write, as bits."""
        writes = [slot for slot, _ in self.results]
        reads = [*self.reads, *(writes if self.guard else ())]
        writes += [slot for n in self.barriers for slot in (BARRIERS[n], BARRIER_REACHES[n])]
        if self.kind not in ("arm", "disarm"):
            reads += writes[len(self.results) :]
        if self.kind in ("effect", "gather", "abort", "store"):
            writes += self.memories if self.kind == "store" else HISTORY
        if self.kind in ("call", "leave"):
            return _bits(calls.SLOTS), _bits([*HISTORY, *calls.SLOTS * (self.kind == "call")])
        return _bits(reads), _bits(writes)


def _bits(slots: Sequence[int]) -> int:
    return sum({1 << slot for slot in slots})


def _kind(op: Instruction, operator: Operator) -> str:
    form = op.form
    if kind := calls.crossing(op):
        return kind
    if is_relocated(op) and form.space not in (None, "constant"):  # its address is not known
        return "effect"
    if form.flow == "external_call":
        return "abort"
    if form.name in UNIFORM_BRANCHES and not any(op.modifiers.values()) and not _is_tested(op):
        return "branch"
    if form.flow:
        plain = all(name in ("", "NOINC", "NODEC") for name in op.modifiers.values())
        return "branch" if plain and not {"condition", "uniform"} & op.operands.keys() else "effect"
    if form.name == "NOP":
        return "nothing"
    if form.mnemonic == "LEPC":
        return "address"
    if form.name in _CONVERGENCE and not _is_tested(op):
        return _CONVERGENCE[form.name]
    is_vote = form.name == "VOTE" and not op.is_guarded
    if is_vote and not op.locations("d") and op.modifiers["mode"] != "EQ":
        return "vote"
    if is_warp_wide(op):
        return "load"
    if op.has_side_effects:
        return "effect"
    if (form.name in _CONSTANT_LOADS and op.operation) or (
        is_relocated(op) and form.mnemonic == "LDC"
    ):
        return "constant"
    if form.space == "constant":
        return "load" if any(access.operand != "guard" for access in op.reads) else "value"
    if form.space:
        return "store" if op.stores else "load"
    is_copy = operator.name == "MOV" and op.width("d") == 1 and op.width("b") == 1
    return "copy" if is_copy else "value"


def _is_tested(op: Instruction) -> bool:
    return op.is_guarded or op.operands.get("p", PT) != PT


def _reader(op: Instruction, operator: Operator, name: str, word: int) -> Reader:
    operand, read = op.operands[name], _unsigned_reader(op, name, word)
    if isinstance(operand, int) or not (operand.negate or operand.absolute):
        return read
    if not operator.applies_sign(name):
        return read
    if op.form.fields[name].file in PREDICATE_FILES:
        return lambda t, slots: t.negation(read(t, slots))
    keep, flip = ONES ^ SIGN * operand.absolute, SIGN * operand.negate
    return lambda t, slots: t.mask(read(t, slots), keep, flip)


def _unsigned_reader(op: Instruction, name: str, word: int) -> Reader:
    operand = op.operands[name]
    if places := op.locations(name):
        return _register_reader(places[word])
    if isinstance(operand, Constant):
        return _constant_reader(operand, word)
    if isinstance(operand, Register):
        return _null_reader(operand.file)
    return lambda t, _: t.number(operand)


@cache
def _register_reader(place: Location) -> Reader:
    slot = slot_of(place)
    return lambda t, slots: slots.get(slot) or unknown(t, slot, "unwritten", slot)


@cache
def _null_reader(file: str) -> Reader:
    return (lambda *_: TRUE) if file in PREDICATE_FILES else lambda t, _: t.zero


def _constant_reader(operand: Constant, word: int) -> Reader:
    place = operand.bank, operand.offset + 4 * word
    return lambda t, _: t.constant(*place)
