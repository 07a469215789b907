"""One trial: a kernel is patched from a false profile, and must still run as it did.

With a launch, `patch` drops wrong code before the fuzzer can run it. So only a *tuned* trial gives
it one, on other data, and fails if that launch turns down code that validation has accepted.
"""

import json
import random
import traceback
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple
from unittest import mock

import numpy as np

from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.checks.buffers import Leeway, first_difference, leeway_between
from sassopt.driver import tuning
from sassopt.driver.jobs import Job
from sassopt.driver.patch import Outcome, optimize, rebuild
from sassopt.driver.program import run_launch
from sassopt.driver.table import PASSES
from sassopt.emulator.run import Wanted
from sassopt.inputs.launch import Launch
from sassopt.inputs.profile import Result
from sassopt.isa.codec import decode_known
from sassopt.isa.float_mode import FloatMode
from tools.fuzz import formats, indices, kernels
from tools.fuzz.kernels import Body, Generator, Statement
from tools.fuzz.shapes import specialized
from tools.nvidia import compile_cubin

_TARGETS = ("sm_75", "sm_90", "sm_80", "sm_86", "sm_75", "sm_90", "sm_89", "sm_100", "sm_120")
_FLAGS = ((), (), ("--use_fast_math",), ("-Xptxas=-O1",), ("-maxrregcount=24",))
_SUBSETS = [names for n in range(1, len(PASSES)) for names in combinations(PASSES, n)]
# The launches have two small blocks, for which the emulator's search would not start.
_SMALL_SEARCH = {"_LEAST": 1, "_LEFT_OUT": (0.5,), "_BUDGET": 3_000_000}


class Trial(NamedTuple):
    seed: int  # of its data and its false profile
    arch: str
    flags: tuple[str, ...]
    passes: tuple[str, ...]
    fast_math: bool  # with --reassociate

    @property
    def float_mode(self) -> FloatMode:
        return FloatMode.of(self.fast_math, self.fast_math and not self.formats)

    tuned: bool = False
    indices: bool = False  # its kernel is one of indices.py
    formats: bool = False  # or of formats.py

    def source(self, body: Body) -> str:
        return (indices if self.indices else formats if self.formats else kernels).source_of(body)

    def launch(self, seed: int) -> Launch:
        return (formats if self.formats else kernels).launch_for(seed, tame=self.fast_math)

    def case(self, body: Body) -> str:
        """A file that holds all of it."""
        return f"// {json.dumps(self._asdict())}\n{self.source(body)}"


class Verdict(NamedTuple):
    failure: str | None = None
    applied: frozenset[str] = frozenset()  # the passes that changed the code
    skipped: str | None = None
    dropped: tuple[str, ...] = ()  # why the checks turned down code that a pass made


def trials_for(seed: int) -> tuple[Body, list[Trial]]:
    """A kernel, to be patched with all passes and with a subset. Seeds take the subsets in turn."""
    rng = random.Random(seed)
    fast_math = rng.random() < 0.5
    trial = Trial(seed, rng.choice(_TARGETS), rng.choice(_FLAGS), tuple(PASSES), fast_math)
    body = Generator(seed, tame=fast_math).body(rng.randint(2, 7))
    return body, [trial, trial._replace(passes=_SUBSETS[seed % len(_SUBSETS)])]


def index_trials_for(seed: int) -> tuple[Body, list[Trial]]:
    """A kernel of index arithmetic. Every fourth also gets the passes that follow `specialize`."""
    rng = random.Random(seed)
    passes = ("specialize",) if seed % 4 else ("specialize", "algebra", "selects", "stalls")
    trial = Trial(seed, rng.choice(_TARGETS), rng.choice(_FLAGS), passes, False, indices=True)
    return indices.IndexGenerator(seed).body(rng.randint(1, 4)), [trial]


def format_trials_for(seed: int) -> tuple[Body, list[Trial]]:
    """A kernel with zeros of many kinds. Most get `azp` alone, and --fast-math."""
    rng = random.Random(seed)
    passes, fast_math = ("azp",) if seed % 4 else tuple(PASSES), rng.random() < 0.8
    arch, flags = rng.choice(_TARGETS), rng.choice(_FLAGS[:-1])  # an MMA needs more registers
    trial = Trial(seed, arch, flags, passes, fast_math, formats=True)
    return formats.FormatGenerator(seed, tame=fast_math).body(rng.randint(1, 4)), [trial]


def read_case(text: str) -> tuple[Trial, str]:
    head, _, source = text.partition("\n")
    return Trial(**json.loads(head.removeprefix("//"))), source


def run_trial(trial: Trial, source: str) -> Verdict:
    cubin = compile_cubin(source, trial.arch, *trial.flags)
    try:
        return (_index_verdict if trial.indices else _verdict)(trial, cubin)
    except Exception as error:  # a crash is a finding too, and shrinks like any other
        return Verdict(failure="".join(traceback.format_exception(error, limit=-2)))


def patched(trial: Trial, cubin: bytes) -> tuple[bytes, Outcome]:
    module = load_module(cubin)
    (old,) = module.functions
    job = Job(old, [(0, len(old.code) - 1)], dict(false_rates(old, trial.seed, trial.formats)))
    job.drop_capsules()
    if trial.tuned:
        job = replace(job, launches=[trial.launch(trial.seed + 1)])
    with mock.patch.multiple(tuning, **_SMALL_SEARCH):
        data, (outcome,) = rebuild(module, [optimize(job, trial.passes, trial.float_mode)])
    return data, outcome


def _verdict(trial: Trial, cubin: bytes) -> Verdict:
    data, outcome = patched(trial, cubin)
    old = outcome.function
    dropped = tuple(remark.text for remark in outcome.remarks if "the new code" in remark.text)
    if not trial.fast_math and (wrong := [text for text in dropped if "fuzz.toml" in text]):
        return Verdict(wrong[0])
    if not outcome.patched:
        return Verdict(skipped=outcome.skipped, dropped=dropped)
    launch = trial.launch(trial.seed)
    pair = old, *load_module(data).functions
    before, after = (run_launch(f, launch, Wanted(time=False)).buffers for f in pair)
    leeway = leeway_between(*pair, trial.float_mode)
    if leeway is Leeway.ROUNDING:  # which a loop piles up, in terms as large as BOUND allows
        near = np.isclose(after["fout"], before["fout"], rtol=1e-5, atol=1e-3)
        after["fout"][near] = before["fout"][near]
    difference = first_difference(before, after, leeway)
    applied = frozenset(remark.step for remark in outcome.remarks if remark.applied)
    return Verdict(difference, applied, dropped=dropped)


def _index_verdict(trial: Trial, cubin: bytes) -> Verdict:
    failure, is_applied, dropped = specialized(cubin, trial.seed, trial.passes)
    return Verdict(failure, frozenset(["specialize"] * is_applied), dropped=tuple(dropped))


def false_rates(
    function: Function, seed: int, in_groups: bool = False
) -> Iterator[tuple[Result, float]]:
    rng = random.Random(seed)
    for op in decode_known(function.code, function.target):
        if rng.random() < (0.7 if op.form.space else 0.15):
            own = rng.choice((0.9, None)) if in_groups else None  # equal rates make one vote
            for file, number in (access.location for access in op.writes):
                sign = rng.choice(("", "!")) if file == "P" else ""
                yield (op.origin, f"{sign}{file}{number}"), own or rng.uniform(0.7, 1)


def shrunk(trial: Trial, body: Body) -> tuple[Trial, Body]:
    """Drops passes, flags and statements for as long as the trial still fails."""
    for smaller, less in _smaller(trial, body):
        if run_trial(smaller, trial.source(less)).failure:
            return shrunk(smaller, less)
    return trial, body


def _smaller(trial: Trial, body: Body) -> Iterator[tuple[Trial, Body]]:
    for passes in combinations(trial.passes, len(trial.passes) - 1):
        yield trial._replace(passes=passes), body
    if trial.flags:
        yield trial._replace(flags=()), body
    yield from ((trial, less) for less in _smaller_bodies(body))


def _smaller_bodies(body: Body) -> Iterator[Body]:
    for at, (text, inner) in enumerate(body):
        parts = [(), inner] if inner else [()]
        parts += [(Statement(text, less),) for less in _smaller_bodies(inner) if less]
        yield from (body[:at] + part + body[at + 1 :] for part in parts)
