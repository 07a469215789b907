"""Does away with an op that only copies a word."""

from collections.abc import Iterator
from dataclasses import replace

from sassopt.ir.ssa import Changes, Op, Value
from sassopt.isa.operands import RZ, Register
from sassopt.isa.targets import Target
from sassopt.passes.editing import Editor, idle, is_lane_local
from sassopt.passes.sources import Source, source_of, with_sources

# These read an immediate, or a word of a constant bank, just as they read a register.
_WHOLE_WORDS = frozenset(
    {"MOV", "SEL", "IADD3", "IMAD", "IMAD_WIDE", "IMAD_HI", "LEA", "ISETP", "IMNMX", "LOP3"}
    | {"SHF", "PRMT", "FSEL", "FADD", "FMUL", "FFMA", "FMNMX", "FSETP"}
)
_COMMUTATIVE = ("IADD3", "IMAD", "FADD", "FMUL", "FFMA")  # only `b` can hold a constant


def remove_copy(editor: Editor, index: int, source: Source, along: Changes | None = None) -> bool:
    """The op's one result is this source. `along` are other changes that make it so."""
    along = along or {}
    return any(editor.attempt({**along, **way}) for way in _ways(editor, index, source, along))


def _ways(editor: Editor, index: int, source: Source, along: Changes) -> Iterator[Changes]:
    op = editor.op(index)
    (result,), value = op.results, source.value
    if not op.previous and result not in editor.joiners:
        readers = {
            reader: reading(editor.op(reader), result, source, editor.graph.target)
            for reader in editor.readers[result]
        }
        if all(readers.values()):
            yield {index: None, **readers}
    if value and value.home == result.home:
        yield {index: idle(op, (value,))}
    elif value and not op.previous and (way := _written_in_place(editor, index, value, along)):
        yield way


def reading(op: Op, old: Value, source: Source, target: Target) -> Op | None:
    """The op with a plain source in place of a value. None if no instruction can do that."""
    names = [name for name, values in op.inputs.items() if old in values]
    if old in op.previous or any(op.inputs[name][1:] or name in op.outputs for name in names):
        return None
    operand = RZ if source.operand == 0 else source.operand
    if not (source.value or is_lane_local(op) or names == ["data"]):
        return None
    if not isinstance(operand, Register) and op.instruction.operation not in _WHOLE_WORDS:
        return None
    sources = {}
    for name in names:
        signs = op.instruction.register(name)
        if operand == RZ and signs.negate and op.outputs.keys() != {"d"}:
            return None  # ptxas never takes a carry from -RZ
        if not isinstance(operand, int):
            signed = replace(operand, negate=signs.negate, absolute=signs.absolute)
            sources[name] = Source(signed, source.value)
        elif source_of(op, name).is_plain:
            sources[name] = source
        else:
            return None
    new = with_sources(op, sources, target)
    if new is None and names == ["a"] and op.instruction.form.name in _COMMUTATIVE:
        return with_sources(op, {"a": source_of(op, "b"), "b": sources["a"]}, target)
    return new


def _written_in_place(editor: Editor, index: int, value: Value, along: Changes) -> Changes | None:
    """Lets the source's writer write the copy's register, if only the copy reads it."""
    (result,) = editor.op(index).results
    writers = (other for other, op in along.items() if op and value in op.results)
    writer = next(writers, editor.writer.get(value))
    if writer is None or editor.readers[value] - {index} or value in editor.joiners:
        return None
    op = along.get(writer) or editor.op(writer)
    if op.previous or op.results != (value,) or not editor.is_free(result.home, writer, index):
        return None
    return {writer: op.renamed({value: result}), index: None}
