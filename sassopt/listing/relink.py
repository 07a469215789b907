"""After lines were added to a cubin's function, or removed or moved: re-aims its code addresses."""

from collections.abc import Sequence

from sassopt.binary.model import Edit, Function
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.listing.write import label_name


def relinked(
    code: Sequence[Instruction], texts: Sequence[str], old: Function, flow: Flow, edit: Edit
) -> list[Instruction]:
    """An address follows its instruction, unless the user changed it. `flow` is the old code's."""
    result = list(code)
    for index, (op, text) in enumerate(zip(code, texts, strict=False)):
        if (
            op.origin is None
            or (before := flow.code[was := op.origin // WORD_BYTES]).form is not op.form
        ):
            continue
        if "anchor" in op.operands and op.operands["anchor"] == before.operands["anchor"]:
            field = op.form.fields["anchor"]
            result[index] = op.with_operands(
                anchor=-(index + 1) * WORD_BYTES // field.scale & field.bits.full
            )
        elif was in flow.code_addresses and op.form.flow not in ("return", "pointer_call"):
            named = flow.code_addresses[was] * WORD_BYTES
            written = text.replace(",", " ").split()[-1]
            # A branch goes to its label, wherever the user put that.
            if written.lower() == hex(named) or (written == label_name(named) and not op.form.flow):
                result[index] = op.with_code_address(_followed(op, named, old, flow, edit))
        if op.form.flow == "call" and was and flow.code[was - 1].form.name == "LEPC":
            _require_adjacent(code, index)
    return result


def _followed(op: Instruction, named: int, old: Function, flow: Flow, edit: Edit) -> int:
    if op.form.flow:
        return edit.boundary(named, old)
    if op.form.operation == "MOV" and flow.code[named // WORD_BYTES].form.name == "LEPC":
        return next(iter(edit.copies(named)), named)
    return edit.after(named, old)  # just behind a call, a BSYNC or an ENDCOLLECTIVE


def _require_adjacent(code: Sequence[Instruction], call: int) -> None:
    if not call or code[call - 1].form.name != "LEPC":
        place = f"{code[call].origin:#06x}"
        raise Unsupported(f"the call at {place} must directly follow the LEPC that it returns by")
