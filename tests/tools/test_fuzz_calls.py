"""A few of the kernels with calls, relocations and asynchronous copies."""

import pytest

from tools.fuzz.calls import fuzz


@pytest.mark.parametrize("seed", [0, 1])
def test_every_version_runs_as_the_original_does(seed):
    assert fuzz(seed) == {"kernels", "changed by patch", "changed by rewrite", "changed by clone"}
