"""What `patch` prints: all about a few functions, or one screen of tables. The outcome is last."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from sassopt.cli.output import ALL_OF_IT, SCREEN_LINES, and_more, change, counted, cut
from sassopt.cli.terminal import BOLD, DIM, GREEN, YELLOW, painted, table
from sassopt.commands.advice import (
    EMULATED,
    NOTHING_TO_GAIN,
    Advice,
    Suggestion,
    naming_notes,
    offer_lines,
)
from sassopt.commands.figures import Gain, gain_of
from sassopt.commands.remedies import aim_of, remedy_of
from sassopt.driver.patch import NO_EVIDENCE, Outcome
from sassopt.emulator.timing.noise import NOISE
from sassopt.passes.interface import Remark

_FUNCTIONS_SHOWN, _REASONS_SHOWN, _REFUSALS_SHOWN = 6, 2, 6
_FIGURES = ("instructions", "stall_cycles", "registers")
_SPEEDUPS = {"gpu": "speedup (measured)", "emulated": f"speedup ({EMULATED})"}
_WHAT_TO_GIVE = (
    "  --launch FILE    a typical launch, to try each change on (docs/guide/formats.md)",
    "  --profile FILE   what `sassopt profile` saw on such a launch",
    "  --config FILE    the functions and ranges to work on; or --passes A,B for all of them",
    "  for a whole program, `sassopt record -o DIR -- PROGRAM`, then `sassopt patch DIR`",
)
_PARTICULARS = re.compile(r"\b(?:0x[0-9a-f]+|U?[RP]?\d+(?:\.\d+)?)\b")


class Result(NamedTuple):
    outcome: Outcome
    advice: Advice
    entry: Mapping[str, Any]  # the function in the JSON


def patch_lines(results: Sequence[Result], output: Path, is_whole: bool) -> Iterator[str]:
    outcomes = [result.outcome for result in results]
    for outcome in (outcome for outcome in outcomes if outcome.dump):
        yield from (f"// {outcome.function.label}", *outcome.dump, "")
    tried = [result for result in results if NO_EVIDENCE not in result.outcome.remarks]
    if untried := len(results) - len(tried):
        yield f"{counted(untried, 'function')} left alone: {NO_EVIDENCE.text}"
        yield from () if tried else _WHAT_TO_GIVE
    details = [line for result in tried for line in _details(*result, is_whole)]
    fits = is_whole or len(tried) == 1 or len(details) + 2 <= SCREEN_LINES
    yield from details if fits else _summary(tried)
    counts = Counter(outcome.status for outcome in outcomes)
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    line = f"wrote {output}: {counted(len(results), 'function')}{tally and f' ({tally})'}"
    yield painted(line, BOLD)


def _details(
    outcome: Outcome, advice: Advice, entry: Mapping[str, Any], is_whole: bool
) -> Iterator[str]:
    gain = gain_of(outcome) if outcome.patched else None
    words = outcome.skipped or advice.verdict(outcome.status) or (gain and _speedup(gain, advice))
    heading = ": ".join(filter(None, (outcome.function.label, outcome.status, words)))
    yield painted(heading, YELLOW if outcome.skipped else BOLD)
    yield from advice_lines(advice, bool(outcome.patched))
    sources = {listed["address"]: listed["source"] for listed in entry["remarks"]}
    yield from remark_lines(outcome.remarks, sources, is_whole)
    if outcome.patched:
        figures = ", ".join(f"{key.replace('_', ' ')} {_pair(entry[key])}" for key in _FIGURES)
        yield f"  {figures}{_occupancy(entry)}"
    if entry["cycles"]:
        checked = "; same results, no hazard" if outcome.patched else ""
        yield f"  {_executed(outcome)}emulated cycles {change(*entry['cycles'])}{checked}"
    elif outcome.patched:
        yield "  proven equal, no hazard; not run, since it has no launch"


def advice_lines(advice: Advice, is_patched: bool) -> Iterator[str]:
    yield from (painted(f"  {offer}", YELLOW) for offer in advice.offers)
    if advice.limit:
        yield from (f"  {'now ' * is_patched}{advice.limit}", f"    {advice.limit.remedy}")
    yield from (f"  {line}" for line in suggestion_lines(advice.suggestions))


def suggestion_lines(suggestions: Sequence[Suggestion]) -> Iterator[str]:
    for one in suggestions:
        yield f"in the source{one.where and f', at {one.where}'}: {one.finding}"
        yield f"  {one.action}"
    yield from (painted(f"  ({note})", DIM) for note in naming_notes(suggestions))


def best_suggestion_lines(advice: Iterable[tuple[str, float, Advice]]) -> Iterator[str]:
    """The one that saves the most, from each function's name and share of the time."""
    timed = [
        (share * (1 - 1 / one.speedup), name, one)
        for name, share, own in advice
        for one in own.suggestions
        if one.speedup
    ]
    if timed:
        _, name, best = max(timed, key=lambda entry: entry[0])
        which = f"the best of {len(timed)} changes" if timed[1:] else "a change"
        yield f"{which} to the source, in place of a patch, for {name}:"
        yield from (f"  {line}" for line in suggestion_lines([best]))


def _speedup(gain: Gain, advice: Advice) -> str:
    words = f"{gain.speedup:.2f}x as fast ({'measured' if gain.basis == 'gpu' else EMULATED})"
    is_held = advice.limit and advice.limit.is_final and gain.speedup < 1 + NOISE
    return f"{words}, since it already runs at the speed of memory" if is_held else words


def _executed(outcome: Outcome) -> str:
    """A clone adds instructions to the function, though fewer run."""
    old, new = outcome.original, outcome.patched
    return f"warp instructions {_pair([old.executed, new.executed])}, " if old and new else ""


def _occupancy(entry: Mapping[str, Any]) -> str:
    (old, new), (before, after) = entry["registers"], entry["resident_warps"]
    if before != after:
        return f" (room for {before} -> {after} warps)"
    return " (at the same occupancy)" if new > old else ""


def remark_lines(
    remarks: Iterable[Remark], sources: Mapping[int | None, str | None], is_whole: bool
) -> Iterator[str]:
    refusals = 0
    for remark in _merged(remarks):
        source = f" [{sources[remark.address]}]" if sources.get(remark.address) else ""
        if remark.applied:
            yield painted(f"  + {remark}{source}", GREEN)
        elif (refusals := refusals + 1) <= _REFUSALS_SHOWN or is_whole:
            yield from (f"  - {remark}{source}", _explanation(remark))
    if not is_whole and (more := refusals - _REFUSALS_SHOWN) > 0:
        yield f"  ... and {more} more turned down, which --all shows"


def _explanation(remark: Remark) -> str:
    return painted(f"      tried to {aim_of(remark.step)}; {remedy_of(remark)}", DIM)


def _merged(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Passes in a row that say the same share a line."""
    for common, group in groupby(remarks, lambda remark: remark._replace(step="")):
        yield common._replace(step=", ".join(dict.fromkeys(remark.step for remark in group)))


def _summary(results: Sequence[Result]) -> Iterator[str]:
    outcomes = [result.outcome for result in results]
    if all(result.advice.verdict(result.outcome.status) for result in results):
        yield painted(NOTHING_TO_GAIN, BOLD)
    offers = offer_lines([(r.outcome.function.label, r.advice) for r in results])
    yield from (painted(line, YELLOW) for line in offers)
    if listed := [result for result in results if result.outcome.patched or result.advice.limit]:
        yield from _table(listed)
    yield from best_suggestion_lines((r.outcome.function.label, 1, r.advice) for r in results)
    yield from refusal_lines(((o.function.key, o.remarks) for o in outcomes), "function")
    yield from skip_lines([(o.function.label, o.skipped) for o in outcomes if o.skipped])
    yield ALL_OF_IT


def refusal_lines(tried: Iterable[tuple[str, Iterable[Remark]]], noun: str) -> Iterator[str]:
    """The commonest kinds, from each function's name and remarks."""
    refusals = [(r, name) for name, remarks in tried for r in _merged(remarks) if not r.applied]
    groups = _grouped((remark.step + remark.text, name) for remark, name in refusals)
    for first, count in groups[:_REASONS_SHOWN]:
        remark = refusals[first][0]
        example = ", for example" * (count > 1)
        yield cut(f"turned down in {counted(count, noun)} by {remark.step}{example}: {remark.text}")
        yield _explanation(remark)


def skip_lines(skips: Sequence[tuple[str, str]]) -> Iterator[str]:
    """The commonest kinds, from each function's name and reason."""
    for first, count in _grouped((why, name) for name, why in skips)[:_REASONS_SHOWN]:
        yield painted("skipped {}, such as {}: {}".format(count, *skips[first]), YELLOW)


def _table(results: Sequence[Result]) -> Iterator[str]:
    """Speedups of each kind have a column of their own."""
    shown = sorted(results, key=_rank)[:_FUNCTIONS_SHOWN]
    gains = [gain_of(result.outcome) for result in shown]
    bases = [basis for basis in _SPEEDUPS if any(gain and gain.basis == basis for gain in gains)]
    timed = [*map(_SPEEDUPS.get, bases), "bound (emulated)"] if bases else []
    rows = [(*timed, *(key.replace("_", " ") for key in _FIGURES), "passes", "function")]
    for (outcome, advice, entry), gain in zip(shown, gains, strict=True):
        speedups = (f"{gain.speedup:.2f}x" if gain and gain.basis == b else "" for b in bases)
        cells = [*speedups, advice.limit.brief if advice.limit else ""] if bases else []
        steps = ",".join(dict.fromkeys(r.step for r in outcome.remarks if r.applied))
        rows.append((*cells, *(_pair(entry[k]) for k in _FIGURES), steps, outcome.function.label))
    if patched := [result.entry for result in results if result.outcome.patched]:
        sums = ([sum(entry[key][side] for entry in patched) for side in (0, 1)] for key in _FIGURES)
        checked = f"all {len(patched)} patched: proven equal, no hazard"
        rows.append((*[""] * len(timed), *map(_pair, sums), "", checked))
    lines = list(table(rows, ">" * len(timed) + ">>><<"))
    yield from (*lines[: len(shown) + 1], *and_more(len(results) - len(shown)))
    yield from (*(painted(total, GREEN) for total in lines[len(shown) + 1 :]), "")


def _rank(result: Result) -> tuple[bool, float]:
    """Those with a launch come first, and then those that lost the most of their stall cycles."""
    if gain := gain_of(result.outcome):
        return False, -gain.speedup
    before, after = result.entry["stall_cycles"]
    return True, after / max(before, 1)


def _grouped(reasons: Iterable[tuple[str, str]]) -> list[tuple[int, int]]:
    """For each kind of reason, where it first stands and how many functions have it."""
    firsts: dict[str, int] = {}
    functions = defaultdict(set)
    for number, (reason, function) in enumerate(reasons):
        functions[firsts.setdefault(_PARTICULARS.sub("", reason), number)].add(function)
    return sorted(((first, len(own)) for first, own in functions.items()), key=lambda g: -g[1])


def _pair(values: Sequence[int]) -> str:
    return f"{values[0]} -> {values[1]}"
