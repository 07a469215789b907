"""The terms of a proof for the launches that have some given words in constant bank 0."""

from collections.abc import Hashable, Mapping

from sassopt.binary.conditions import BYTE_KEYS
from sassopt.checks.equivalence.arithmetic.floors import WORD
from sassopt.checks.equivalence.arithmetic.linear import Interval
from sassopt.checks.equivalence.arithmetic.rules import RULES, Use
from sassopt.checks.equivalence.arithmetic.simplification import Simplifier
from sassopt.checks.equivalence.operators import Operator, Word, identity
from sassopt.checks.equivalence.quotients import Quotients
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Budget, Term
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.machine import WARP_SIZE
from sassopt.isa.targets import Target

# The greatest sizes, from "Technical Specifications per Compute Capability" in CUDA's guide.
_LIMITS = {"block": (1024, 1024, 64), "grid": (2**31 - 1, 65535, 65535)}
_INDICES = {"SR_TID": "block", "SR_CTAID": "grid"}
_SMALL = {
    "U8": Interval(0, 255),
    "S8": Interval(-128, 127),
    "U16": Interval(0, 65535),
    "S16": Interval(-32768, 32767),
}
_BOTH_DATAPATHS = ("POPC", "BREV", "FLO", "BMSK", "SGXT", "SHF", "PRMT")


class LaunchTerms(Simplifier):
    def __init__(
        self,
        budget: Budget,
        float_mode: FloatMode,
        by_quads: bool,
        target: Target,
        facts: Mapping[int, int],
        divides: bool = False,
    ) -> None:
        super().__init__(budget, float_mode, by_quads)
        self.facts, self._quotients_as_products = (
            facts,
            Quotients(self, target) if divides else None,
        )
        self._operators: dict[Hashable, Operator] = {}
        self._indices = {"SR_LANEID": Interval(0, WARP_SIZE - 1)}
        for register, name in _INDICES.items():
            for axis, limit in enumerate(_LIMITS[name] if name in target.bank0 else ()):
                offset = target.bank0[name] + 4 * axis
                self._indices[f"{register}.{'XYZ'[axis]}"] = Interval(
                    0, (facts.get(offset) or limit) - 1
                )
                self.declared[self.make("constant", (0, offset))] = Interval(1, limit)

    def constant(self, bank: int, offset: int) -> Term:
        if bank == 0 and offset in self.facts:
            return self.number(self.facts[offset])
        return super().constant(bank, offset)

    def constant_part(self, bank: int, offset: int, size: str) -> Term:
        known, start = _SMALL[size], 8 * (offset % 4)
        keys = [BYTE_KEYS + offset + at for at in range(int(size[1:]) // 8)]
        if bank == 0 and all(key in self.facts for key in keys):
            content = [self.facts[key] for key in keys]
            return self.number(int.from_bytes(content, "little", signed=known.low < 0) % WORD)
        word = self.sum(
            [(1, self.constant(bank, offset - offset % 4)), (1, self.number(-known.low << start))]
        )
        return self.low(self.field(word, start, start + int(size[1:])) + known.low)

    def merged(self, term: Term, is_first: bool) -> Term:
        quotients = self._quotients_as_products
        return quotients.as_product(term, is_first) if quotients else term

    def is_uniform(self, condition: Term) -> bool:
        return not self.support(condition) & self.varying

    def natural_range(self, word: Term) -> Interval:
        if word.kind == "result" and word.data[0].op.operation == "POPC":
            return Interval(0, 32)
        if (
            word.kind == "result"
            and (name := word.data[0].modifiers.get("special")) in self._indices
        ):
            return self._indices[name]
        if word.kind == "slot":
            return Interval(min(word.data), max(word.data))
        if word.kind == "word" and word.args[0].kind == "load" and word.data == ("d", 0):
            op = word.args[0].data.op
            if op.form.space != "texture" and op.operation and op.modifiers.get("size") in _SMALL:
                return _SMALL[op.modifiers["size"]]
        return super().natural_range(word)

    def alike_operator(self, key: Hashable, operator: Operator) -> Operator:
        """The first that was met of several which do the same."""
        return self._operators.setdefault(key, operator)

    def result(self, operator: Operator, word: Word, args: Args, is_exact: bool) -> Term:
        if operator.op.operation not in RULES:
            return self._result(operator, word, args, is_exact)
        if (found := self.scope.results.get(key := (operator, word, args))) is None:
            found = self.scope.results[key] = self._result(operator, word, args, is_exact)
        return found

    def _result(self, operator: Operator, word: Word, args: Args, is_exact: bool) -> Term:
        op, operation = operator.op, operator.op.operation
        if rule := RULES.get(operation):
            found = self.estimated(operator, word, args) or rule(Use(self, operator, args), word)
            if found:
                return found
        elif found := self._converted(operator, word, args):
            return found
        if special := operator.modifiers.get("special"):
            term = self.applied(self.alike_operator(special, operator), word, args)
            return self.zero if not self.natural_range(term).span else term
        if operation in _BOTH_DATAPATHS:
            key = operation, tuple(op.modifiers.items()), identity(op)[3]
            operator = self.alike_operator(key, operator)
        if rule:
            return self.applied(operator, word, tuple([self.rewritten(arg) for arg in args]))
        return super().result(operator, word, args, is_exact)

    def _converted(self, operator: Operator, word: Word, args: Args) -> Term | None:
        """Conversions that leave no bit open, and the start and end of a reciprocal."""
        operation, m = operator.op.operation, operator.modifiers
        is_known = all(arg.kind in ("number", "truth") for arg in args)
        if operation.startswith("F2I") and operation != "F2IP" and len(args) == 1 and not is_known:
            return self.first_estimate(operator, word, args[0])
        is_whole = {
            "I2F": True,
            "I2F_ANY": m.get("to") in ("", "F64"),
            "F2I_ANY": not m.get("source") and m.get("to", "")[1:] in ("", "32", "64"),
            "P2R": True,
            "R2P": True,
        }
        values = [arg.data for arg in args]
        if (
            not (is_known and is_whole.get(operation))
            or (value := operator.evaluate(values, word)) is None
        ):
            return None
        if operator.is_predicate(word[0]):
            return TRUE if value else FALSE
        if operation.startswith("I2F"):
            self.note_divisor(sum(v << 32 * i for i, v in enumerate(values)), self.number(value))
        return self.number(value)
