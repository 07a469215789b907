"""Shortens compares, by what the ranges show of their sources."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from sassopt.ir.body import Body
from sassopt.ir.ssa import Op, Operands, block_of, template
from sassopt.isa.printer import instruction_text
from sassopt.isa.targets import Target
from sassopt.passes.specialize.arithmetic import is_64_bit
from sassopt.passes.specialize.ranges import Ranges, low_compare
from sassopt.passes.specialize.sums import WORD
from sassopt.passes.steps.scope import Scope


def narrow_compares(body: Body, ops: Sequence[Op], ranges: Ranges, scope: Scope) -> None:
    """A 64-bit compare of numbers that fit in a word needs only their low words."""
    for op in (op for op in ops if op.block in ranges.reached):
        is_compare = op.instruction.operation == "ISETP" and scope.may_change(op)
        if not (low := is_compare and _on_low_words(op, body.target)):
            continue
        ranges.enter(block_of(op))
        a, b, _ = ranges.compared(op)
        for signed, least in (("U32", 0), ("", -WORD // 2)):
            if all(x.is_within(least, least + WORD) for x in (a, b)):
                body.rewrite(op, _narrowed(op, low, signed))
                break


def _on_low_words(op: Op, target: Target) -> Op | None:
    if is_64_bit(op):
        text = instruction_text(op.instruction).replace(".U64", "").replace(".S64", "")
        return Op(template(target, text), {n: op.inputs[n][:1] for n in "ab" if n in op.inputs})
    low = low_compare(op)
    return low if low and low.results[0].home.file == op.results[0].home.file else None


def _narrowed(op: Op, low: Op, signed: str) -> Op:
    wide, narrow = op.instruction, low.instruction
    operands = {name: (narrow if name in "ab" else wide).operands[name] for name in narrow.operands}
    modifiers = {**wide.modifiers, "compare": narrow.modifiers["compare"], "signed": signed}
    inputs: Operands = {name: own for name, own in op.inputs.items() if name in ("guard", "p")}
    instruction = replace(narrow, modifiers=modifiers, operands=operands, origin=wide.origin)
    return replace(op, instruction=instruction, inputs={**inputs, **low.inputs})


def forward_predicates(body: Body, ops: Sequence[Op], ranges: Ranges, scope: Scope) -> None:
    """A compare that the ranges settle may only pass on the predicate that it combines with."""
    for op in (op for op in ops if scope.may_delete(op) and not op.previous):
        for old, new in product(op.results, op.uses):
            if old.home.file == new.home.file == "P" and ranges.of(old) == ranges.of(new):
                body.rename(filter(scope.may_change, old.users), {old: new})
