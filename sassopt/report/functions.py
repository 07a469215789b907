"""The data of one function: a summary for the table, and the details that a click unpacks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sassopt.binary.demangle import demangled, short_name, with_short_names
from sassopt.binary.model import Function
from sassopt.commands.advice import Advice, Suggestion, naming_notes
from sassopt.commands.figures import gain_of, instruction_count, occupancy, old_and_new
from sassopt.commands.remedies import aim_of, remedy_of
from sassopt.commands.suggestions import relied_on
from sassopt.driver.patch import Outcome
from sassopt.driver.program import Unrunnable, control_flow
from sassopt.driver.version import Version
from sassopt.errors import Fault, Unsupported, contained
from sassopt.inputs.launch import Launch
from sassopt.ir.flow import Flow
from sassopt.isa.bulk import bulk_printer
from sassopt.isa.codec import words_of
from sassopt.isa.control import control_of
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.printer import control_text
from sassopt.report import timing
from sassopt.report.alignment import (
    FastPath,
    clones_of,
    edit_script,
    fast_paths,
    general_code,
    tested_origins,
)
from sassopt.report.sources import Sources

Data = dict[str, Any]


class Subject(NamedTuple):
    """A function that gets a page."""

    outcome: Outcome
    advice: Advice
    launches: Sequence[Launch]
    in_program: Mapping[str, object] | None = None  # a recorded kernel's share and gain


def details(outcome: Outcome, launches: Sequence[Launch], sources: Sources) -> Data:
    """Instructions are named by their index. There is no `after` unless it was patched."""
    function = outcome.function
    try:
        with contained():
            flow = control_flow(function)
    except Unsupported:
        flow = None
    launches = launches if outcome.original else ()
    before = _side(function, flow, launches)
    data = {"before": before, "zeros": _zeros(outcome), "source": sources.of(function)}
    return data | (_changes(before, outcome.patched, launches) if outcome.patched else {})


def _side(
    function: Function,
    flow: Flow | None,
    launches: Sequence[Launch],
    paths: Sequence[FastPath] = (),
) -> Data:
    words, text = words_of(function.code), bulk_printer(function.target, exact=False).text
    texts = [text(word, address) for address, word in words[: instruction_count(function) or 1]]
    side: Data = {
        "texts": texts,
        "controls": [control_text(control_of(word)) for _, word in words[: len(texts)]],
        "paths": paths,
    }
    if flow:
        side |= {"blocks": _blocks(flow), "targets": flow.code_addresses}
        with suppress(Unsupported), contained():  # a skipped function may have no latencies
            side["static"] = timing.static(function, flow, paths)
        with suppress(Unrunnable, Unsupported, Fault), contained():  # a sample may not run alone
            side["emulated"] = timing.emulated(function, flow, launches) if launches else None
    return side


def _changes(before: Data, patched: Version, launches: Sequence[Launch]) -> Data:
    flow = patched.packed().flow  # of a copy, which is not kept
    clones = clones_of(flow, patched.function.subroutines)
    paths, general = list(fast_paths(flow, clones)), general_code(clones)
    after = _side(patched.function, flow, launches, paths)
    old = dict[int | None, str](enumerate(before["texts"]))
    indices = {index * WORD_BYTES: index for index in range(len(old))}
    origins = [
        None if at is None else indices.get(at) for at in patched.origins[: len(after["texts"])]
    ]
    # Most texts are their origins', and most origins are near, so this packs far smaller.
    after["texts"] = [
        "" if text == old.get(origin) else text
        for text, origin in zip(after["texts"], origins, strict=True)
    ]
    after["shifts"] = [None if at is None else at - index for index, at in enumerate(origins)]
    after["tested"] = [[indices[at] for at in tested_origins(flow, path, paths)] for path in paths]
    after |= {"clones": clones, "general": [general.start, general.stop]}
    return {"after": after, "script": edit_script(len(old), origins, paths, clones)}


def _blocks(flow: Flow) -> list[tuple[int, int, Sequence[int]]]:
    spans = (span for span in flow.blocks if span.start in flow.reachable)
    return [(span.start, span.stop, flow.successors[span.stop - 1]) for span in spans]


def _zeros(outcome: Outcome) -> dict[int, list[tuple[str, float]]]:
    zeros = defaultdict(list)
    for (address, register), rate in sorted(outcome.zero_rates.items()):
        zeros[address // WORD_BYTES].append((register, round(rate, 3)))
    return zeros


def heading(symbol: str, arch: str, status: str, skipped: str | None) -> Data:
    """What the table has even of a function with no page."""
    return {
        "name": short_name(symbol),
        "signature": demangled(symbol),
        "symbol": symbol,
        "arch": arch,
        "status": status,
        "skipped": with_short_names(skipped or ""),
        "remarks": [],
    }


def summary(subject: Subject, data: Data) -> Data:
    outcome, advice, limit = subject.outcome, subject.advice, subject.advice.limit
    old, pair = outcome.function, old_and_new(outcome)
    basis, time = _time(outcome, data)
    return heading(old.name, old.target.name, outcome.status, outcome.skipped) | {
        "copy": old.copy,
        "basis": basis,
        "time": time,
        "instructions": list(map(instruction_count, pair)),
        "registers": [function.registers for function in pair],
        "occupancy": occupancy(outcome),
        "fastPaths": len(data["after"]["paths"]) if outcome.patched else 0,
        "verdict": advice.verdict(outcome.status),
        "offers": list(map(str, advice.offers)),
        "bound": limit and limit.bound,
        "limit": limit and {"brief": limit.brief, "text": str(limit), "remedy": limit.remedy},
        "reliesOn": relied_on(outcome.remarks),
        "suggestions": list(map(_suggestion, advice.suggestions)),
        "namingNotes": list(naming_notes(advice.suggestions)),
        "inProgram": subject.in_program,
        "remarks": [
            {
                "index": None if remark.address is None else remark.address // WORD_BYTES,
                "pass": remark.step,
                "aim": aim_of(remark.step),
                "applied": remark.applied,
                "text": with_short_names(remark.text),
                "remedy": None if remark.applied else remedy_of(remark),
            }
            for remark in outcome.remarks
        ],
    }


def _suggestion(suggestion: Suggestion) -> Data:
    return {
        "indices": [place.address // WORD_BYTES for place in suggestion.places],
        "finding": suggestion.finding,
        "action": suggestion.action,
    }


def _time(outcome: Outcome, data: Data) -> tuple[str | None, Sequence[float] | None]:
    """The best evidence that there is, and its figures before and after."""
    if gain := gain_of(outcome):
        return gain.basis, gain[1:]
    sides = data["before"], data["after" if outcome.patched else "before"]
    if all("static" in side for side in sides):
        return "static", [side["static"]["total"] for side in sides]
    return None, None
