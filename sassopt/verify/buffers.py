"""Compares what two runs left in memory."""

from collections.abc import Mapping

import numpy as np

from sassopt.semantics.floats import Array


def first_difference(
    expected: Mapping[str, Array], actual: Mapping[str, Array], fast_math: bool
) -> str | None:
    """Bit for bit. Under fast-math a float may also lose a NaN, or the sign of a zero."""
    for name, buffer in expected.items():
        old, new = buffer.reshape(-1), actual[name].reshape(-1)
        differs = (old.view(np.uint8) != new.view(np.uint8)).reshape(-1, old.itemsize).any(axis=1)
        if fast_math and old.dtype.kind in "fc":
            with np.errstate(invalid="ignore"):
                differs &= (old != new) & ~np.isnan(old)
        if differs.any():
            at = int(differs.argmax())
            place = ", ".join(map(str, np.unravel_index(at, buffer.shape)))
            return f"{name}[{place}] is {new[at]}, not {old[at]} ({differs.sum()} elements differ)"
    return None
