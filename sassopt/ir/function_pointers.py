"""Finds the MOVs that make function pointers, by following each pointer back from its call.

ptxas writes a subroutine's address as the immediate of a MOV, with nothing to mark it.
"""

from collections.abc import Iterator, Sequence

from sassopt.ir.flow import Flow
from sassopt.ir.lift import lift
from sassopt.ir.ssa import Graph, Op, Phi, Value
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.targets import Target

_COPIES = ("MOV", "UMOV", "SEL", "USEL", "R2UR")


def pointer_moves(flow: Flow, target: Target, subroutines: Sequence[int]) -> dict[int, int]:
    """The index of each such MOV, and of its subroutine.

    There are none unless every immediate that looks like a pointer reaches a call. Otherwise one
    is an ordinary constant or goes through memory, and the two cannot be told apart.
    """
    if not any(op.form.flow == "pointer_call" for op in flow.code):
        return {}
    suspects = {
        index: operand // WORD_BYTES
        for index, op in enumerate(flow.code)
        if index not in flow.code_addresses
        for name, operand in op.operands.items()
        if name in ("b", "c") and isinstance(operand, int) and operand in subroutines
    }
    sources = {op.instruction.origin for op in _sources(lift(flow, target))}
    sure = all(
        flow.code[index].form.mnemonic in ("MOV", "UMOV") and flow.code[index].origin in sources
        for index in suspects
    )
    return suspects if sure else {}


def _sources(graph: Graph) -> Iterator[Op]:
    """The ops whose results may become the low word of a called pointer."""
    calls = (op for b in graph.blocks for op in b.ops if op.instruction.form.flow == "pointer_call")
    work = [
        values[0]
        for op in calls
        for name, values in op.inputs.items()
        if name in ("pointer", "uniform")
    ]
    seen: set[Value] = set()
    while work:
        if (value := work.pop()) in seen:
            continue
        seen.add(value)
        definition = graph.definitions.get(value)
        if isinstance(definition, Phi):
            work += definition.inputs.values()
        elif definition:
            yield definition
            work += _copied(definition, definition.results.index(value))


def _copied(op: Op, word: int) -> list[Value]:
    """The values that an op may pass on unchanged as one word of its result."""
    mnemonic = op.instruction.form.mnemonic
    is_copy = mnemonic in _COPIES or (mnemonic == "IMAD" and op.inputs.keys() <= {"c", "guard"})
    sources = [values for name, values in op.inputs.items() if is_copy and name in ("a", "b", "c")]
    return [values[word] for values in (*sources, op.previous) if word < len(values)]
