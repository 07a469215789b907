"""Code with relocations, decoded so that no analysis takes an unfilled field for a zero.

A relocated instruction gets a form of its own, which has no meaning and is named after the
relocation. So two are alike only if the linker will make them alike.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property

from sassopt.binary.model import CODE_PREFIX, Function, Relocation
from sassopt.binary.relocation_types import CALL_TARGETS, HIGH_WORD, LOW_WORD, unknown_type
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.ir.supplied import ARGUMENTS, ASSERT, RETURN_ADDRESS, supplied_calls
from sassopt.isa.codec import decode_known
from sassopt.isa.forms import Form
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import STACK_POINTER, Location
from sassopt.isa.variants import variant_of

# The calling convention, as ptxas is seen to follow it. Further arguments go on the stack.
_RETURN_ADDRESS = dict(zip((LOW_WORD, HIGH_WORD), RETURN_ADDRESS, strict=True))
_ARGUMENTS = [Location("R", number) for number in range(4, 16)]
# A result and the arguments: none (v), 32 bits (i), 64 bits (l), or a struct of some bytes (b).
# The suffix says where the arguments and the return address go.
_PROTOTYPE = re.compile(r"#((?:[vil]|b\d+)+)(?:\|12p4r20s\w*)?")
_MAX_DEPTH = 3  # of the calls that an analysis follows


@dataclass(frozen=True, eq=False, repr=False)
class RelocatedForm(Form):
    arguments: tuple[Location, ...] | None = None  # all that a call reads, if that is known
    is_supplied: bool = False  # a call of the driver's function, with a checked return address


def is_relocated(op: Instruction) -> bool:
    """That includes a call whose return address is, or whose target the driver fills in."""
    return isinstance(op.form, RelocatedForm)


def arguments_of(op: Instruction) -> Sequence[Location] | None:
    """The registers that another function is given. None if it may read any."""
    return op.form.arguments if isinstance(op.form, RelocatedForm) else None


def is_supplied_call(op: Instruction) -> bool:
    return isinstance(op.form, RelocatedForm) and op.form.is_supplied


class FunctionFlow(Flow):
    """The flow of a function as its file has it, from which its callees can be found."""

    def __init__(
        self, function: Function, origins: Sequence[int | None] | None = None, depth: int = 0
    ) -> None:
        code = _decoded(function, origins)
        super().__init__(code, function.switches, function.subroutines)
        supplied = {} if function.opaque else dict(supplied_calls(function, self))
        self.asserts = {index for index, name in supplied.items() if name == ASSERT}
        for index in supplied.keys() - self.asserts:
            name = supplied[index]
            code[index] = _with_form(code[index], name, _supplied_arguments(name), True)
        self.function, self._depth = function, depth
        for relocation in () if function.opaque else function.relocations:
            between = range(relocation.offset // WORD_BYTES + 1, relocation.place // WORD_BYTES)
            is_return = relocation.is_return_in(CODE_PREFIX + function.name)
            if is_return and not self.leaders.isdisjoint(between):
                raise _unclear(relocation)

    @cached_property
    def callees(self) -> Mapping[int, "FunctionFlow"]:
        """By the index of the call. Until it is linked, another file may define any of them."""
        function = self.function
        if function.opaque or not function.is_linked or self._depth == _MAX_DEPTH:
            return {}
        calls = [r for r in function.relocations if r.type in CALL_TARGETS and not r.place]
        flows = {section: self._callee(section) for section in {call.section for call in calls}}
        return {r.offset // WORD_BYTES: flow for r in calls if (flow := flows[r.section])}

    def _callee(self, section: str) -> "FunctionFlow | None":
        if not (piece := self.function.pieces.get(section)):
            return None
        callee = replace(
            self.function,
            name=section.removeprefix(CODE_PREFIX),
            code=piece.data,
            relocations=piece.relocations,
            is_kernel=False,
            switches={},
            subroutines=(),
        )
        with suppress(Unsupported):
            if not unknown_type(piece.relocations):
                return FunctionFlow(callee, None, self._depth + 1)
        return None


def calls_out(flow: Flow) -> bool:
    """A kernel's register count must then cover functions whose code it does not hold."""
    return any(op.form.flow == "external_call" for op in flow.code)


def is_assert(flow: Flow, call: int) -> bool:
    return isinstance(flow, FunctionFlow) and call in flow.asserts


def passed_registers(flow: Flow, call: int) -> Sequence[Location] | None:
    """As `arguments_of`, and also for a call of `__assertfail`."""
    return _supplied_arguments(ASSERT) if is_assert(flow, call) else arguments_of(flow.code[call])


def shows_all_registers(flow: Flow) -> bool:
    """Whether another function may read any of them, so that none is spare."""
    calls = (index for index, op in enumerate(flow.code) if op.form.flow == "external_call")
    returns = any(op.form.name == "RET_ABSOLUTE" for op in flow.code)
    return returns or not all(passed_registers(flow, call) for call in calls)


def callees_of(flow: Flow) -> Mapping[int, FunctionFlow]:
    return flow.callees if isinstance(flow, FunctionFlow) else {}


def _decoded(function: Function, origins: Sequence[int | None] | None) -> list[Instruction]:
    code = decode_known(function.code, function.target, origins)
    if function.opaque or not function.relocations:
        return code
    names: dict[int, list[str]] = defaultdict(list)
    prototypes: dict[int, str] = {}
    halves = defaultdict(set)
    for relocation in function.relocations:
        index, rest = divmod(relocation.offset, WORD_BYTES)
        if rest or index >= len(code):
            raise Unsupported(f"the relocation at {relocation.offset:#06x} is at no instruction")
        if relocation.is_return_in(CODE_PREFIX + function.name):
            halves[_call_behind(code, index, relocation)].add(relocation.type)
            names[index].append(f"return {relocation.type:#x}")
        else:
            names[index].append(repr(relocation[1:]))
            prototypes |= {index: relocation.prototype} if relocation.type in CALL_TARGETS else {}
    calls = {index for index, op in enumerate(code) if op.form.flow == "external_call"}
    for index in sorted(calls & {*names, *halves}):
        if halves[index] != _RETURN_ADDRESS.keys():
            raise Unsupported(f"the call at {index * WORD_BYTES:#06x} has no clear return address")
        names[index].append("call")
    for index, parts in names.items():
        arguments = _arguments(prototypes.get(index, ""))
        code[index] = _with_form(code[index], " ".join(parts), arguments, False)
    return code


def _with_form(
    op: Instruction, what: str, arguments: tuple[Location, ...] | None, is_supplied: bool
) -> Instruction:
    variant = variant_of(_form(op.form, what, arguments, is_supplied), op.modifiers)
    return Instruction.of_word(op.word, variant, op.operands, op.control, op.origin)


def _supplied_arguments(name: str) -> tuple[Location, ...]:
    return STACK_POINTER, *RETURN_ADDRESS, *(Location("R", number) for number in ARGUMENTS[name])


def _call_behind(code: Sequence[Instruction], move: int, relocation: Relocation) -> int:
    """The address must go straight to the call that it follows, and nowhere else.

    It then means "behind the next call", wherever the two lie.
    """
    call, rest = divmod(relocation.place - WORD_BYTES, WORD_BYTES)
    op, home = code[move], _RETURN_ADDRESS.get(relocation.type)
    if rest or not move < call < len(code) or code[call].form.flow != "external_call":
        raise _unclear(relocation)
    between = code[move + 1 : call]
    touched = {access.location for other in between for access in other.reads + other.writes}
    touched |= {access.location for access in code[call].reads}
    is_plain = op.form.operation == "MOV" and not op.is_guarded and op.locations("d") == (home,)
    if not is_plain or home in touched or any(other.form.flow for other in between):
        raise _unclear(relocation)
    return call


def _unclear(relocation: Relocation) -> Unsupported:
    return Unsupported(f"the code address at {relocation.offset:#06x} is no clear return address")


def _arguments(prototype: str) -> tuple[Location, ...] | None:
    """A pair starts at an even register, and a later word fills the gap."""
    if not (found := _PROTOTYPE.fullmatch(prototype)):
        return None
    kinds = found[1][1:]
    words = len(kinds) + kinds.count("l")
    count = len(_ARGUMENTS) if "b" in found[1] else words + words % 2 * ("l" in kinds)
    return STACK_POINTER, *RETURN_ADDRESS, *_ARGUMENTS[:count]


@cache
def _form(
    plain: Form, what: str, arguments: tuple[Location, ...] | None, is_supplied: bool
) -> Form:
    parts = {field.name: getattr(plain, field.name) for field in fields(plain)}
    parts |= {"name": f"{plain.name} [{what}]", "meaning": None, "arguments": arguments}
    return RelocatedForm(**parts, is_supplied=is_supplied)
