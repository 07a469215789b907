"""Code that can be checked, but whose control words the backend cannot rebuild."""

from collections.abc import Sequence

from sassopt.backend.asynchronous import asynchronous_regions
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.ir.relocated import is_relocated, is_supplied_call
from sassopt.ir.supplied import pointer_load, return_code
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.latencies import Latencies

_PROBLEMS = {
    "tensor_memory": "uses tensor memory",
    "tensor_core": "uses tensor memory",
    "resources": "trades registers, memory or work with other warps",
}


def require_editable(code: Sequence[Instruction], latencies: Latencies) -> None:
    """Raises Unsupported where no region is known to hold all that a control word protects."""
    for index, op in enumerate(code):
        if op.timing in _PROBLEMS:
            problem = _PROBLEMS[op.timing]
        elif op.operands.get("batch"):
            problem = "marks a batch"
        elif op.control.sets and not latencies.of(op).variable:
            problem = "has a scoreboard that the tables do not explain"
        else:
            continue
        raise _refusal(op, index, problem)


def require_editable_throughout(code: Sequence[Instruction], latencies: Latencies) -> None:
    """The same for an edit that cannot keep out of the asynchronous regions."""
    require_editable(code, latencies)
    groups = 0  # the scoreboards that count groups of asynchronous copies
    for op in code:
        groups |= op.control.sets if op.timing == "commit" else 0
    for index, op in enumerate(code):
        if latencies.of(op).asynchronous:
            raise _refusal(op, index, "is asynchronous")
        if op.control.waits & groups and not op.has_side_effects:
            raise _refusal(op, index, "waits for asynchronous copies")


def _refusal(op: Instruction, index: int, problem: str) -> Unsupported:
    place = f"{op.form.mnemonic} at {index * WORD_BYTES:#06x}"
    return Unsupported(f"the {place} {problem}, and such code is checked but not changed yet")


def pinned(flow: Flow, latencies: Latencies) -> set[int]:
    """The addresses that no pass may touch: relocated code, and the asynchronous regions."""
    found = asynchronous_regions(flow, latencies)
    for index in (index for index, op in enumerate(flow.code) if is_relocated(op)):
        found.add(index)
        if is_supplied_call(flow.code[index]):  # It is known only by these.
            found.update(pointer_load(flow, index)[1], return_code(flow, index))
    return {index * WORD_BYTES for index in found}
