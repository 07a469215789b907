"""Works out every integer of a kernel as a sum, given some words of constant bank 0.

Blocks that those words rule out are never looked at.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from operator import and_

from sassopt.binary.conditions import BYTE_KEYS
from sassopt.ir.ssa import Block, Op, Phi, Value, block_of
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.operands import PREDICATE_FILES, Constant, Location, Register
from sassopt.isa.targets import Target
from sassopt.passes.sources import Source, with_sources
from sassopt.passes.specialize.arithmetic import (
    ARITHMETIC,
    OUTCOMES,
    Operands,
    Results,
    bounds_if,
    either,
    is_64_bit,
    outcome,
)
from sassopt.passes.specialize.division import divisor_of
from sassopt.passes.specialize.sums import WORD, Bound, Bounds, Sum, Sums, centred, number
from sassopt.passes.steps.control_flow import is_plain_branch
from sassopt.passes.steps.folding import fold
from sassopt.passes.steps.immediates import MIRRORED
from sassopt.semantics.evaluate import EXACT

Words = Mapping[int, int]  # and bytes, of bank 0; see `BYTE_KEYS`
Divided = Mapping[Value, tuple[Value, int]]  # quotients that are products by now, with x and d
_MOST_THREADS, _MOST_BLOCKS = (1024, 1024, 64), ((1 << 31) - 1, 65535, 65535)
_SMALL_LOADS = {"U8": (0, 255), "S8": (-128, 127), "U16": (0, 65535), "S16": (-32768, 32767)}
_COMBINE = {"AND": min, "OR": max}


class Ranges:
    def __init__(
        self,
        target: Target,
        words: Words,
        divided: Divided | None = None,
        divides: bool = True,
        follows_branches: bool = True,
    ) -> None:
        """With `divides`, it takes the caller to replace each of `quotients` by an exact one."""
        self.divided, self.divides, self.follows_branches = divided or {}, divides, follows_branches
        self.target, self.words, self.sums = target, words, Sums()
        self.read_words: set[int] = set()  # the offsets of those that it has used
        self.values: dict[Value, Sum] = {}  # each is right modulo 2^32
        self.written: dict[Value, Sum] = {}  # what a guarded op writes where its guard holds
        self.quotients: dict[Value, tuple[str, int, int]] = {}  # the operand, its most, the divisor
        self.edges: set[tuple[Block, Block]] = set()  # that may be taken
        self.bounds: dict[tuple[Block, Block] | Block, Bounds] = {}  # on an edge; within a block
        self.visited: set[Block] = set()
        self.reached: set[Block] = set()

    def visit(self, order: Iterable[Block]) -> "Ranges":
        """The first block is the entry."""
        for block in order:
            if not self.visited or any((old, block) in self.edges for old in block.predecessors):
                self.visit_block(block)
            self.visited.add(block)
        self.sums.assume(frozenset())
        return self

    def enter(self, block: Block) -> None:
        """For what is asked from now on, relies on the compares that lead to a block."""
        self.sums.assume(self.bounds.get(block, frozenset()))

    def visit_block(self, block: Block) -> None:
        self.reached.add(block)
        edges = [(old, block) for old in block.predecessors if (old, block) in self.edges]
        self.bounds[block] = reduce(and_, [self.bounds[edge] for edge in edges] or [frozenset()])
        self.enter(block)
        for phi in block.phis:
            self._visit_phi(phi)
        for op in block.ops:
            self.visit_op(op)
        taken = self.is_taken(block.branch) if block.branch else None
        ways = block.branch.targets if block.branch and taken else (block.following,)
        for to in (to for to in block.successors if taken is None or to in ways):
            self.edges.add((block, to))
            self.bounds[block, to] = self.bounds[block].union(self._shown(block, to))

    def _shown(self, block: Block, to: Block) -> Iterator[Bound]:
        """By going this way."""
        branch = block.branch if self.follows_branches else None
        if branch and is_plain_branch(branch) and branch.inputs.keys() == {"guard"}:
            is_taken = to in branch.targets
            if is_taken != (to is block.following):
                yield from self._implied(branch, "guard", is_taken)

    def _implied(self, reader: Op, name: str, holds: bool) -> Iterator[Bound]:
        """By the truth of a predicate that a chain of compares has made."""
        op = reader.inputs[name][0].definition
        if not isinstance(op, Op) or op.instruction.operation != "ISETP" or op.guard_input:
            return
        holds, modifiers = (
            holds != reader.instruction.register(name).negate,
            op.instruction.modifiers,
        )
        other, is_and = self.operands(op).truth("p"), modifiers["combine"] == "AND"
        is_alone = other.is_constant and other.constant == is_and
        is_first = op.outputs.get("pd") == reader.inputs[name] and modifiers["combine"] in _COMBINE
        if is_first and (is_alone or holds == is_and):
            a, b, tie = self.compared(op)
            yield from () if tie else bounds_if(self.sums, modifiers["compare"], a, b, holds)
            yield from self._implied(op, "p", holds) if "p" in op.inputs and not is_alone else ()

    def of(self, value: Value) -> Sum:
        return self.values.get(value) or self._unknown(value)

    def constants(self) -> dict[Value, int]:
        return {value: x.constant % WORD for value, x in self.values.items() if x.is_constant}

    def operands(self, op: Op) -> Operands:
        return Operands(op, self.sums, self.words_of)

    def is_taken(self, branch: Op) -> bool | None:
        names = [
            name for name in ("guard", "p", "condition") if name in branch.instruction.operands
        ]
        truths = list(map(self.operands(branch).truth, names))
        if is_plain_branch(branch) and (
            any(t.high == 0 for t in truths) or all(t.low for t in truths)
        ):
            return all(truth.low for truth in truths)
        return None

    def bank_word(self, bank: int, offset: int) -> Sum:
        if bank == 0 and offset in self.words:
            self.read_words.add(offset)
            return number(self.words[offset])
        return self.sums.atom(Constant(bank, offset))

    def _bank_part(self, bank: int, offset: int, size: str) -> Sum:
        """It relies on the bytes alone, since the rest of their word is often padding."""
        keys = [BYTE_KEYS + offset + at for at in range(int(size[1:]) // 8)]
        if bank or not all(key in self.words for key in keys):
            return self.sums.atom((bank, offset, size), *_SMALL_LOADS[size])
        self.read_words.update(keys)
        content = [self.words[key] for key in keys]
        return number(int.from_bytes(content, "little", signed=size[0] == "S"))

    def _unknown(self, value: Value) -> Sum:
        return self.sums.atom(value, 0, 1 if value.home.file in PREDICATE_FILES else WORD - 1)

    def _visit_phi(self, phi: Phi) -> None:
        block = block_of(phi)
        ways = [b for b in phi.inputs if (b, block) in self.edges or b not in self.visited]
        if self.visited.issuperset(ways):  # or else it heads a loop
            choices = [self.of(phi.inputs[source]) for source in ways]
            self.values[phi.result] = self.sums.wrapped(either(self.sums, phi.result, choices))

    def visit_op(self, op: Op) -> None:
        if op.is_copy:
            self.values.update(zip(op.results, map(self.of, op.uses), strict=True))
        if op.is_copy or op.callee or op.call or not op.results:
            return
        operands = self.operands(op)
        guard, old = operands.truth("guard"), dict(zip(op.results, op.previous, strict=False))
        results = self._results(op, operands) if guard.high else {}
        for name, values in op.outputs.items():
            for value, x in zip(values, results.get(str(name), ()), strict=False):
                self.written[value] = self.sums.wrapped(x)
        for value in op.results:
            new = self.written.get(value) if results else None
            if value in old and not guard.high:
                self.values[value] = self.of(old[value])
            elif new and value in old and not guard.low:
                self.values[value] = either(self.sums, value, [new, self.of(old[value])])
            else:
                self.values[value] = new or self._unknown(value)

    def words_of(self, op: Op, name: str) -> list[Sum]:
        operand, width = op.instruction.operands[name], op.instruction.width(name)
        if values := op.inputs.get(name):
            return [self.sums.here(self.of(value)) for value in values]
        if isinstance(operand, Constant):
            return [self.bank_word(operand.bank, operand.offset + 4 * n) for n in range(width)]
        if isinstance(operand, Register):
            return [number(operand.file in PREDICATE_FILES)] * width
        bits = op.instruction.immediate(name)
        if is_64_bit(op):  # which extends the sign of a shorter immediate
            bits = centred(bits, 1 << op.instruction.form.fields[name].bits.size)
            return [number(bits % WORD), number(bits // WORD % WORD)]
        return [number(bits)]

    def _results(self, op: Op, s: Operands) -> Results:
        instruction, operation = op.instruction, op.instruction.operation
        if (old := self.divided.get(op.results[0])) and old[0] in self.values:
            return {"d": [self.sums.floor(self.sums.read(self.of(old[0])), old[1])]}
        if operation == "IMAD_HI" and self.divides and (found := divisor_of(op, self.of)):
            name, divisor = found
            if not s.plain(name).is_constant:  # or else so is the quotient, which then folds
                self.quotients[op.results[0]] = name, s.plain(name).high, divisor
            return {"d": [self.sums.floor(s.plain(name), divisor)]}
        if operation in ARITHMETIC:
            return ARITHMETIC[operation](s)
        if operation == "ISETP":
            return self._compare(op, s)
        if operation == "S2R":
            return self._special(instruction.modifiers.get("special", ""))
        if place := self.bank_place(op):
            if (size := instruction.modifiers["size"]) in _SMALL_LOADS:
                return {"d": [self._bank_part(*place, size)]}
            return {
                "d": [self.bank_word(place[0], place[1] + 4 * n) for n in range(len(op.results))]
            }
        if operation == "load" and (
            ends := _SMALL_LOADS.get(instruction.modifiers.get("size", ""))
        ):
            return {"d": [self.sums.atom((op, "loaded"), *ends)]}
        return self._folded(op)

    def bank_place(self, op: Op) -> tuple[int, int] | None:
        """The bank and offset of a plain load of constants, if they are known."""
        instruction = op.instruction
        if not instruction.has("loads_constants") or instruction.modifiers.get("unpack"):
            return None
        index = self.operands(op).plain("base", is_signed=True)
        offset = instruction.immediate("offset") if "offset" in instruction.operands else 0
        return (
            (instruction.immediate("bank"), offset + index.constant) if index.is_constant else None
        )

    def _special(self, name: str) -> Results:
        kind, _, axis = name.partition(".")
        if name == "SR_LANEID":
            return {"d": [self.sums.atom(name, 0, 31)]}
        if kind not in ("SR_TID", "SR_CTAID") or not axis:
            return {}
        key, limits = ("block", _MOST_THREADS) if kind == "SR_TID" else ("grid", _MOST_BLOCKS)
        size = self.bank_word(0, self.target.bank0[key] + 4 * "XYZ".index(axis))
        return {"d": [self.sums.atom(name, 0, min(size.high, limits["XYZ".index(axis)]) - 1)]}

    def compared(self, op: Op) -> tuple[Sum, Sum, Sum | None]:
        """The numbers that an ISETP compares; and if their low words lack, what breaks a tie."""
        s = self.operands(op)
        a, b = s.plain("a", s.is_signed), s.plain("b", s.is_signed)
        if "low" not in s.names:
            return a, b, None
        if not (low := low_compare(op)):
            return a, b, s.truth("low")
        is_mirrored = low.instruction.modifiers["compare"] != s.modifiers["compare"]
        low_a, low_b = map(self.operands(low).plain, "ba" if is_mirrored else "ab")
        return self.sums.add(low_a, (WORD, a)), self.sums.add(low_b, (WORD, b)), None

    def _compare(self, op: Op, s: Operands) -> Results:
        combine, other = _COMBINE.get(s.modifiers["combine"]), s.truth("p")
        if not combine or s.modifiers["compare"] not in OUTCOMES:
            return self._folded(op)
        holds = outcome(self.sums, s.modifiers["compare"], *self.compared(op))
        if other.is_constant and other.constant == combine(0, 1):
            return {"pd": [other], "pe": [other]}
        if holds is None:
            return {}
        first, second = (
            number(own) if own == combine(0, 1) else other for own in (holds, not holds)
        )
        return {"pd": [first], "pe": [second]}

    def _folded(self, op: Op) -> Results:
        known = {value: x.constant % WORD for value in op.uses if (x := self.of(value)).is_constant}
        if op.instruction.operation == "PLOP3":
            return self._on_predicates(op)
        if len(known) < len(op.uses) - len(op.previous) - len(op.guard_input):
            return {}
        loaded, words = self._with_bank_words_loaded(_as_if_unguarded(op))
        constants = fold(loaded, known | words, self.target, FloatMode.EXACT).constants
        return {
            str(n): [number(constants[v]) for v in vs] for n, vs in op.outputs.items() if constants
        }

    def _with_bank_words_loaded(self, op: Op) -> tuple[Op, dict[Value, int]]:
        """Before sm_90 an argument is an operand, as in `I2F R4, c[0x0][0x170]`."""
        for name, operand in op.instruction.operands.items():
            if isinstance(operand, Constant) and op.instruction.operation in EXACT:
                words = {Value(Location("R", n)): x for n, x in enumerate(self.words_of(op, name))}
                source = Source(Register("R", 0, operand.negate, operand.absolute))
                new = with_sources(op, {name: source}, self.target)
                if new and all(x.is_constant for x in words.values()):
                    loaded = replace(new, inputs={**new.inputs, name: tuple(words)})
                    return loaded, {value: x.constant for value, x in words.items()}
        return op, {}

    def _on_predicates(self, op: Op) -> Results:
        if not op.instruction.operands.keys() >= set("pqr"):
            return {}
        p, q, r = (range(t.low, t.high + 1) for t in map(self.operands(op).truth, "pqr"))
        rows = [4 * x + 2 * y + z for x in p for y in q for z in r]
        tables = {"pd": op.instruction.immediate("table"), "pe": op.instruction.immediate("table2")}
        bits = {name: {table >> row & 1 for row in rows} for name, table in tables.items()}
        return {name: [number(*own)] for name, own in bits.items() if len(own) == 1}


def low_compare(op: Op) -> Op | None:
    """The first half of a 64-bit compare, if it is just that."""
    low, instruction = (
        op.inputs["low"][0].definition if "low" in op.inputs else None,
        op.instruction,
    )
    if not isinstance(low, Op) or low.outputs.get("pd") != op.inputs["low"]:
        return None
    compare = instruction.modifiers["compare"]
    compares = compare, MIRRORED.get(compare)  # ptxas swaps the low words to suit their files
    wanted = [{"compare": own, "signed": "U32", "combine": "AND"} for own in compares]
    is_plain = low.instruction.operation == "ISETP" and dict(low.instruction.modifiers) in wanted
    has_more = low.inputs.keys() - {"a", "b"} or "low" in low.instruction.operands
    is_negated = instruction.register("low").negate or (
        is_plain and low.instruction.register("p").negate
    )
    return low if is_plain and not (has_more or is_negated) else None


def _as_if_unguarded(op: Op) -> Op:
    instruction = op.instruction.with_operands(guard=op.instruction.default("guard"))
    inputs = {name: values for name, values in op.inputs.items() if name != "guard"}
    return replace(op, instruction=instruction, inputs=inputs, previous=())
