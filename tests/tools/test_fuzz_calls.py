"""A few of the kernels with calls, relocations and asynchronous copies."""

import pytest

from tools.fuzz.calls import fuzz


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_every_version_runs_as_the_original_does(seed):
    events = fuzz(seed)
    assert events >= {"changed by patch", "changed by rewrite"}
    assert not [event for event in events if event.startswith("failed") or "the new code" in event]
