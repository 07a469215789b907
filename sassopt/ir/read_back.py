"""Finds loads that may see what an atomic has added, with no fence and yet with no race."""

from collections.abc import Hashable, Iterable, Iterator, Set

from sassopt.ir.flow import Flow
from sassopt.isa.formulas import is_reduction
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Constant, Location

# The operands through which a pointer may pass. The others are scaled, so they hold an index.
_SUMS = ("MOV", "R2UR", "SEL", "IADD", "IADD3", "VIADD")
_POINTER_OPERANDS = {"LEA": "b", "IMAD": "c", **dict.fromkeys(_SUMS, "abc")}


def reads_back_reductions(flow: Flow, followed: Set[int]) -> bool:
    """Whether a later load goes through an atomic's own pointer, or follows a `__syncwarp()`.

    Where it knows that the warp is together, ptxas leaves only a NOP of that barrier.
    """
    atomics = [index for index in followed if is_reduction(flow.code[index])]
    ignored = flow.reachable - followed
    later = flow.behind(atomics, ignored) - ignored
    if not (loads := [index for index in later if _loads(flow.code[index])]):
        return False
    barriers = (index for index in later if flow.code[index].form.name == "NOP")
    is_synchronized = not flow.behind(barriers, ignored).isdisjoint(loads)
    return is_synchronized or not set(_pointers(flow, atomics)).isdisjoint(_pointers(flow, loads))


def _loads(op: Instruction) -> bool:
    is_written = op.form.space in ("global", "shared", "generic")
    return is_written and not op.stores and "CONSTANT" not in op.modifiers.get("order", "")


def _pointers(flow: Flow, accesses: Iterable[int]) -> Iterator[Hashable]:
    """Where the high words of their addresses come from: constants, or the results of loads."""
    work = [
        (index, high)
        for index in accesses
        for name in ("base", "uniform")
        for high in _words(flow.code[index], name)[1:]
    ]
    seen = set[tuple[int, Location]]()
    while work:
        index, word = work.pop()
        if not isinstance(word, Location):
            yield word
        elif (index, word) not in seen:
            seen.add((index, word))
            for at in flow.predecessors[index]:
                work += ((at, source) for source in _sources(flow.code[at], at, word))


def _sources(op: Instruction, index: int, word: Location) -> list[Hashable]:
    """What may hold a pointer before an instruction, if this word does after it."""
    if word not in (results := _words(op, "d")):
        return [word]
    at, found = results.index(word), list[Hashable]([word] * op.is_guarded)
    if op.form.space == "constant" and "offset" in op.operands:
        return [*found, (op.immediate("bank"), op.immediate("offset") + 4 * at)]
    if op.form.space and op.form.space != "constant":
        return [*found, index]
    mnemonic = op.form.mnemonic.removeprefix("U")
    names = op.operands if op.form.space else _POINTER_OPERANDS.get(mnemonic, "")
    return found + [s for name in names if name != "d" for s in _words(op, name)[at : at + 1]]


def _words(op: Instruction, name: str) -> list[Hashable]:
    if isinstance(operand := op.operands.get(name), Constant):
        return [(operand.bank, operand.offset + 4 * n) for n in range(2)]
    return list(op.locations(name)) if name in op.operands else []
