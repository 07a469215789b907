"""The commands that read or write code without running it: `dis`, `asm` and `check`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from sassopt.binary.catalog import catalog_of
from sassopt.binary.demangle import demangled
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.binary.names import selects
from sassopt.checks.hazards import function_hazards
from sassopt.checks.scheduled import Hazard
from sassopt.cli.output import (
    check_output,
    counted,
    location,
    note_rivals,
    report,
    write_outputs,
)
from sassopt.cli.progress import PROGRESS
from sassopt.cli.terminal import (
    GREEN,
    RED,
    YELLOW,
    complain,
    painted,
    show,
)
from sassopt.errors import FINDING, SUCCESS, InputError, Unsupported, contained
from sassopt.inputs.writing import Output
from sassopt.isa.codec import decode_at
from sassopt.isa.instruction import Instruction
from sassopt.isa.printer import control_text, instruction_text
from sassopt.listing.assemble import assemble_into, assemble_toy
from sassopt.listing.match import matched
from sassopt.listing.read import Listed, read_listing
from sassopt.listing.write import listing_lines, plain_lines
from sassopt.pipeline.program import Program, open_program

Findings = list[tuple[Function, Hazard]]


def dis(options: Namespace) -> int:
    program = open_program(options.input, options.arch, options.kernel, options.copy)
    for number, function in enumerate(program.functions):
        lines = [""] if number else []
        if not options.plain and (name := demangled(function.name)) != function.name:
            lines.append(f"// {name}")
        lines += plain_lines(function) if options.plain else listing_lines(function)
        show(lines, verbatim=True)
    return SUCCESS


def asm(options: Namespace) -> int:
    check_output(options.output, [options.listing, options.latencies])
    listing = read_listing(options.listing)
    if options.into:
        program = open_program(options.into, options.arch, options.kernel, options.copy)
        data, written, rivals = _assembled_into(program, listing, options)
    elif options.arch or options.kernel or options.copy:
        raise InputError("--arch, --kernel and --copy choose among the functions of --into")
    else:
        data = assemble_toy(listing)
        written, rivals = load_module(data).functions, []
    findings, unchecked = _hazards(written)
    write_outputs(Output(options.output, data, like=options.into))
    note_rivals(rivals)
    for function, reason in unchecked:
        complain(f"warning: {function.title} was not checked for hazards: {reason}")
    if findings:
        complain(
            f"warning: {options.output} has {counted(len(findings), 'hazard')}; see `sassopt check`"
        )
    return SUCCESS


def _assembled_into(
    program: Program, listing: Sequence[Listed], options: Namespace
) -> tuple[bytes, Sequence[Function], list[str]]:
    """The new file, the changed functions as they read back, and what may load in their place."""
    if not (chosen := [listed for listed in listing if _is_chosen(listed, program)]):
        raise InputError(
            f"{options.listing}: --arch, --kernel or --copy leaves none of its functions"
        )
    pairs = matched(chosen, program.path, program.catalog, program.arch, program.copy)
    data = assemble_into(pairs, program.module, options.drop_capsules)
    old = {function.key: function for _, function in pairs}
    beside = catalog_of(load_module(data)).beside(old.values())
    changed = [function for function in beside if function != old.get(function.key, function)]
    return data, changed, program.catalog.rivals(changed)


def _is_chosen(listed: Listed, program: Program) -> bool:
    """A name that the binary lacks counts as chosen, so that it gets its error."""
    if listed.target and not selects(program.arch, listed.target):
        return False
    if listed.copy and program.copy not in (None, listed.copy):
        return False
    return (
        program.kernel is None
        or listed.name in program.chosen_names
        or listed.name not in program.names
    )


def check(options: Namespace) -> int:
    program = open_program(options.input, options.arch, options.kernel, options.copy)
    findings, unchecked = _hazards(program.functions)
    document = {
        "functions": len(program.functions),
        "unchecked": [{"function": f.name, **location(f), "reason": why} for f, why in unchecked],
        "hazards": [
            {"function": f.name, **location(f), **asdict(hazard)} for f, hazard in findings
        ],
    }

    def lines() -> Iterator[str]:
        for function, hazard in findings:
            yield painted(f"{program.path}: {function.title}+{hazard}", RED)
            yield from (
                _source_line(function, at) for at in dict.fromkeys((hazard.cause, hazard.address))
            )
        for function, why in unchecked:
            yield painted(f"{program.path}: {function.title}: not checked: {why}", YELLOW)
        total = len(program.functions)
        checked = f"{total - len(unchecked)} of {counted(total, 'function')} checked"
        colour = RED if findings else YELLOW if unchecked else GREEN
        yield painted(f"{checked}, {counted(len(findings), 'hazard')}", colour)

    report(options.json, document, lines())
    return FINDING if findings else SUCCESS


def _hazards(functions: Sequence[Function]) -> tuple[Findings, list[tuple[Function, str]]]:
    """The hazards, and why each of the other functions could not be checked."""
    findings: Findings = []
    unchecked = []
    for function in PROGRESS.each(functions):
        try:
            with contained():
                hazards = function_hazards(function)
            findings += [(function, hazard) for hazard in hazards]
        except Unsupported as reason:
            unchecked.append((function, str(reason)))
    return findings, unchecked


def _source_line(function: Function, address: int) -> str:
    op = decode_at(function.code, address, function.target)
    assert isinstance(op, Instruction)
    return f"    {control_text(op.control)} /*{address:04x}*/ {instruction_text(op)} ;"
