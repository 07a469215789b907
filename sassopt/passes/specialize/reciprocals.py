"""Turns float divisions into products.

That is exact for a converted integer over a power of two. Under `--reassociate` it is done for any
known divisor, and for a loop's invariant.

`ir/float_division.py` shows the sequence that ptxas emits. Its inline quotient gives way to the
product, and the branch over its slow path is always taken.
"""

import numpy as np

from sassopt.ir.body import Body
from sassopt.ir.ssa import Block, Op, Value, block_of, new_op, straight_ops
from sassopt.ir.structure import Structure
from sassopt.isa.operands import Location
from sassopt.passes.sources import Source, in_place_of, register_source, source_of, with_sources
from sassopt.passes.specialize.ranges import Ranges
from sassopt.passes.steps.control_flow import is_plain_branch, settle_branch

_LARGEST = 2.0**20  # of a divisor and its reciprocal, so that the product is near the quotient
_FRACTION, _TWO_TO_64 = 0x007FFFFF, 0x5F800000
_DIVIDEND, _DIVISOR = Location("R", 2), Location("R", 3)
# As ptxas does for div.full, it scales both by R4 if the divisor's reciprocal would not be normal.
_SCALED = (
    "FSETP.GT.AND P0, PT, |R3|, 8.50705917302346158658e+37, PT",
    "FSETP.GEU.AND P1, PT, |R3|, 1.175494350822287508e-38, PT",
    "MOV R4, 0x3e800000",
    "FSEL R4, R4, 1, P0",
    "FSEL R4, R4, 16777216, P1",
    "FMUL R3, R3, R4",
    "MUFU.RCP R3, R3",
    "FMUL R2, R2, R4",
)


def multiply_by_reciprocal(
    body: Body, check: Op, structure: Structure, ranges: Ranges, may_round: bool
) -> None:
    """`check` is the division's FCHK."""
    branch = block_of(check).branch
    is_alone = branch and list(check.results[0].users) == [branch] and is_plain_branch(branch)
    is_plain = "a" in check.inputs and all(source_of(check, name).is_plain for name in "ab")
    if not (branch and is_alone and is_plain and branch.instruction.register("guard").negate):
        return
    if check.instruction.is_guarded or not (quotient := _inline_quotient(check, branch)):
        return
    (word,), dividend = ranges.words_of(check, "b"), source_of(check, "a")
    is_exact = word.is_constant and not word.constant & _FRACTION and _is_integer(check)
    if not ((is_exact or may_round) and _keeps_denormals(branch)):
        return
    if word.is_constant:
        sources = {"a": dividend, "b": factor} if (factor := _reciprocal(word.constant)) else None
    else:
        sources = _scaled(body, check, quotient, structure)
    if product := sources and in_place_of(quotient, "FMUL R0, R0, R0", sources, body.target):
        body.rewrite(quotient, product)
        settle_branch(body, branch, is_taken=True)


def _is_integer(check: Op) -> bool:
    """Then the dividend is neither a NaN nor a denormal, and nor is the quotient."""
    writer = check.inputs["a"][0].definition
    if not isinstance(writer, Op) or writer.previous or writer.instruction.modifiers.get("to"):
        return False
    return writer.instruction.operation.startswith("I2F")


def _keeps_denormals(branch: Op) -> bool:
    """Only the slow path shows whether it is a div.ftz: the other scales denormals by 2^64.

    The proof takes no div.ftz for a product, even an exact one, and the whole clone would be lost.
    """
    slow = block_of(branch).following
    code = (op for call in (slow.ops if slow else ()) if call.callee for op in call.callee.code)
    return any(_TWO_TO_64 in op.operands.values() for op in code)


def _reciprocal(bits: int) -> Source | None:
    divisor = np.uint32(bits % (1 << 32)).view(np.float32)
    is_moderate = 1 / _LARGEST <= abs(divisor) <= _LARGEST
    return Source(int((np.float32(1) / divisor).view(np.uint32))) if is_moderate else None


def _scaled(body: Body, check: Op, quotient: Op, structure: Structure) -> dict[str, Source] | None:
    """The two factors, if the divisor's reciprocal can be made before a loop."""
    if not (before := _preheader(check, structure)):
        return None
    target, origin = body.target, check.instruction.origin
    blank = new_op(target, "MOV R0, RZ", origin, d=Value(_DIVISOR))
    if not (divisor := with_sources(blank, {"b": source_of(check, "b")}, target)):
        return None
    registers = {_DIVISOR: divisor.results[0], _DIVIDEND: check.inputs["a"][0]}
    *ops, scaling = straight_ops(target, _SCALED, registers, origin)
    body.insert(before, [divisor, *ops], before.branch)
    body.insert_before(quotient, scaling)
    return {"a": register_source(registers[_DIVIDEND]), "b": register_source(registers[_DIVISOR])}


def _preheader(check: Op, structure: Structure) -> Block | None:
    """That of the outermost loop in which the divisor stays the same."""
    writers = [value.definition for value in check.inputs.get("b", ())]
    for loop in reversed(structure.loops):
        before, *others = (block for block in loop.header.predecessors if block not in loop.blocks)
        is_invariant = all(structure.reaches(writer, before) for writer in writers)
        if check.block in loop.blocks and is_invariant and not others:
            return before
    return None


def _inline_quotient(check: Op, branch: Op) -> Op | None:
    """The FFMA that corrects a first quotient of the dividend, for the join to choose."""
    for phi in (phi for join in branch.targets for phi in join.phis):
        last = _fused(phi.inputs[block_of(branch)])
        first = _fused(last.inputs["c"][0]) if last and "c" in last.inputs else None
        if first and check.inputs["a"][0] in first.uses:
            return last
    return None


def _fused(value: Value) -> Op | None:
    """Its definition, if that is an FFMA with no guard and no modifiers."""
    if isinstance(op := value.definition, Op) and op.instruction.form.mnemonic == "FFMA":
        is_plain = not any(op.instruction.modifiers.values()) and not op.instruction.is_guarded
        return op if is_plain and not op.is_pinned else None
    return None
