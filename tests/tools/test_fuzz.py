"""A seeded handful of the fuzzer's kernels, the failures that it has found, and its own teeth."""

from dataclasses import replace

import pytest

from sassopt.driver.table import PASSES
from sassopt.isa.codec import encode
from sassopt.passes.specialize import recipes
from tests.support import ROOT
from tools.fuzz.kernels import Statement, source_of
from tools.fuzz.trials import (
    Trial,
    Verdict,
    format_trials_for,
    index_trials_for,
    read_case,
    run_trial,
    shrunk,
    trials_for,
)


def test_random_kernels_run_as_they_did():
    changed = 0
    for seed in range(16):
        body, trials = trials_for(seed)
        verdicts = [run_trial(trial, source_of(body)) for trial in trials]
        assert [verdict.failure for verdict in verdicts] == [None] * len(trials), seed
        changed += any(verdict.applied for verdict in verdicts)
    assert changed >= 3


def test_random_kernels_with_zeros_of_other_formats_run_as_they_did():
    kernels = map(format_trials_for, (47, 182, 186))
    verdicts = [run_trial(trial, trial.source(body)) for body, (trial,) in kernels]
    assert {verdict.failure for verdict in verdicts} == {None}
    assert sum("azp" in verdict.applied for verdict in verdicts) >= 2


def test_kernels_that_the_emulator_has_tuned_run_as_they_did():
    verdicts = []
    for seed in range(3):
        body, (trial, _) = trials_for(seed)
        trial = trial._replace(passes=("schedule",), tuned=True)
        verdicts.append(run_trial(trial, source_of(body)))
    assert [verdict.failure for verdict in verdicts] == [None] * len(verdicts)
    assert any(verdict.applied for verdict in verdicts)


@pytest.mark.parametrize("seed", [2, 16, 17, 27])  # all but the first once raised errors
def test_index_arithmetic_runs_as_it_did_on_its_own_values_and_on_others(seed):
    body, (trial,) = index_trials_for(seed)
    assert run_trial(trial, trial.source(body)) == Verdict(applied=frozenset(["specialize"]))


def test_a_wrong_magic_number_is_caught_although_validation_would_have_dropped_it(monkeypatch):
    right = recipes.magic_for
    monkeypatch.setattr(recipes, "magic_for", lambda divisor, most: right(divisor + 1, most))
    trial = Trial(0, "sm_90", (), ("specialize",), fast_math=False, indices=True)
    verdict = run_trial(trial, trial.source((Statement("i0 = in[t] / (trips * 2 + 3u);"),)))
    assert "out[" in verdict.failure


def test_kept_cases_run_as_they_did():
    cases = [read_case(path.read_text()) for path in (ROOT / "tests/tools/fuzz_cases").glob("*.cu")]
    assert {run_trial(*case).failure for case in cases} == {None}


def turn_shuffles_round(work):
    """A wrong pass that goes behind the checks' backs."""
    code = [
        replace(op, modifiers={**op.modifiers, "mode": "UP"}) if op.form.mnemonic == "SHFL" else op
        for op in work.best.code
    ]
    work.best = replace(work.best, function=replace(work.best.function, code=encode(code)))


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_a_wrong_pass_is_caught_and_its_kernel_shrunk(arch, monkeypatch):
    monkeypatch.setitem(PASSES, "wrong", turn_shuffles_round)
    shuffle = Statement("i2 = __shfl_xor_sync(~0u, i2, 3);")
    body = Statement("f0 += F(2);"), Statement("if (n > 1)", (Statement("i0 = t;"), shuffle))
    trial = Trial(0, arch, ("--use_fast_math",), ("stalls", "wrong"), fast_math=False)
    assert "iout" in run_trial(trial, source_of(body)).failure
    small, less = shrunk(trial, body)
    assert (small.passes, small.flags, less) == (("wrong",), (), (shuffle,))
    assert run_trial(*read_case(small.case(less))).failure
