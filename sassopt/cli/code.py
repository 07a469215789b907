"""The commands that read or write code without running it: `dis`, `asm`, `check` and `stats`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.cli.output import FINDING, SUCCESS, complain, counted, keep_inputs, report, show
from sassopt.errors import InputError, Unsupported
from sassopt.inputs.config import Config, read_config
from sassopt.inputs.files import write_atomically
from sassopt.isa.codec import decode_word
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.printer import control_text, instruction_text
from sassopt.listing.assemble import assemble_into, assemble_toy
from sassopt.listing.read import read_listing
from sassopt.listing.write import listing_lines, plain_lines
from sassopt.pipeline.jobs import Job, select_jobs
from sassopt.pipeline.program import flow_of, open_program
from sassopt.pipeline.stats import KINDS, range_stats
from sassopt.verify.hazards import Hazard, find_hazards

Findings = list[tuple[Function, Hazard]]


def dis(options: Namespace) -> int:
    for number, function in enumerate(
        open_program(options.input, options.arch, options.kernel).functions
    ):
        show([""] if number else [])
        show(plain_lines(function) if options.plain else listing_lines(function))
    return SUCCESS


def asm(options: Namespace) -> int:
    keep_inputs(options.output, [options.listing])
    listing = read_listing(options.listing)
    if options.into:
        program = open_program(options.into, options.arch, options.kernel)
        left_out = {f.name for f in program.module.functions} - {f.name for f in program.functions}
        listing = [listed for listed in listing if listed.name not in left_out]
        if not listing:
            raise InputError(f"{options.listing}: --kernel leaves none of its functions")
        data = assemble_into(listing, program.module)
    elif options.arch or options.kernel:
        raise InputError("--arch and --kernel choose among the functions of --into")
    else:
        data = assemble_toy(listing)
    names = {listed.name for listed in listing}
    findings, _ = _hazards(f for f in load_module(data).functions if f.name in names)
    write_atomically(options.output, data, like=options.into)
    if findings:
        complain(
            f"warning: {options.output} has {counted(len(findings), 'hazard')}; see `sassopt check`"
        )
    return SUCCESS


def check(options: Namespace) -> int:
    program = open_program(options.input, options.arch, options.kernel)
    findings, unchecked = _hazards(program.functions)
    document = {
        "functions": len(program.functions),
        "unchecked": [{"function": name, "reason": reason} for name, reason in unchecked.items()],
        "hazards": [{"function": f.name, **asdict(hazard)} for f, hazard in findings],
    }

    def lines() -> Iterator[str]:
        for function, hazard in findings:
            yield f"{program.path}: {function.name}+{hazard}"
            yield from (
                _source_line(function, at) for at in dict.fromkeys((hazard.cause, hazard.address))
            )
        yield from (
            f"{program.path}: {name}: not checked: {why}" for name, why in unchecked.items()
        )
        total = len(program.functions)
        checked = f"{total - len(unchecked)} of {counted(total, 'function')} checked"
        yield f"{checked}, {counted(len(findings), 'hazard')}"

    report(options.json, document, lines())
    return FINDING if findings else SUCCESS


def _hazards(functions: Iterable[Function]) -> tuple[Findings, dict[str, str]]:
    """The hazards, and why each of the other functions could not be checked."""
    findings: Findings = []
    unchecked = {}
    for function in functions:
        try:
            hazards = find_hazards(flow_of(function).code, function.target.latencies)
            findings += [(function, hazard) for hazard in hazards]
        except Unsupported as reason:
            unchecked[function.name] = str(reason)
    return findings, unchecked


def _source_line(function: Function, address: int) -> str:
    word = int.from_bytes(function.code[address : address + WORD_BYTES], "little")
    op = decode_word(word, address, function.target)
    assert isinstance(op, Instruction)
    return f"    {control_text(op.control)} /*{address:04x}*/ {instruction_text(op)} ;"


def stats(options: Namespace) -> int:
    config = read_config(options.config) if options.config else Config()
    program = open_program(
        options.input, options.arch or config.arch, options.kernel or config.kernel
    )
    entries = [_stats_entry(job) for job in select_jobs(program, config)]
    report(
        options.json, {"functions": entries}, (s for entry in entries for s in _stats_lines(entry))
    )
    return SUCCESS


def _stats_entry(job: Job) -> dict[str, Any]:
    function = job.function
    entry = {"name": function.name, "arch": function.target.name, "registers": function.registers}
    try:
        ranges = [asdict(one) for one in range_stats(job)]
    except Unsupported as reason:
        return entry | {"skipped": str(reason), "resident_warps": None, "ranges": []}
    warps = function.target.machine.resident_warps(function.registers)
    return entry | {"skipped": None, "resident_warps": warps, "ranges": ranges}


def _stats_lines(entry: dict[str, Any]) -> Iterator[str]:
    size = f"{entry['registers']} registers allow {entry['resident_warps']} warps"
    summary = f"skipped: {entry['skipped']}" if entry["skipped"] else size
    yield f"{entry['name']} ({entry['arch']}): {summary}"
    for one in entry["ranges"]:
        cycles = "{stall_cycles} given, {needed_cycles} needed, {spare_cycles} spare".format(**one)
        pairs = (f"{k} {one['dependences'][k]} ({one['binding'][k]} binding)" for k in KINDS)
        boards = zip(one["scoreboard_sets"], one["scoreboard_waits"], strict=True)
        yield f"  {one['first']:x}-{one['last']:x}: {counted(one['instructions'], 'instruction')}"
        yield f"    stall cycles  {cycles}"
        yield f"    stall counts  {', '.join(f'S{s:02} x{n}' for s, n in one['stalls'].items())}"
        yield f"    dependences   {', '.join(pairs)}"
        yield f"    set/waited    {', '.join(f'SB{n} {s}/{w}' for n, (s, w) in enumerate(boards))}"
