"""Compares what two runs left in memory."""

from collections.abc import Mapping

import numpy as np

from sassopt.semantics.floats import Array

_ROUNDING = 2.0**-20  # 8 to 16 units in the last place of a single


def first_difference(
    expected: Mapping[str, Array], actual: Mapping[str, Array], fast_math: bool
) -> str | None:
    """Bit for bit, but fast-math may lose a NaN or the sign of a zero, or round otherwise."""
    for name, buffer in expected.items():
        old, new = buffer.reshape(-1), actual[name].reshape(-1)
        differs = (old.view(np.uint8) != new.view(np.uint8)).reshape(-1, old.itemsize).any(axis=1)
        if fast_math and old.dtype.kind in "fc":
            with np.errstate(invalid="ignore", over="ignore"):
                differs &= (old != new) & ~np.isnan(old)
                if old.dtype in (np.float32, np.complex64) and differs.any():
                    differs &= ~(abs(new - old) <= _tolerance(old))
        if differs.any():
            at = int(differs.argmax())
            place = ", ".join(map(str, np.unravel_index(at, buffer.shape)))
            return f"{name}[{place}] is {new[at]}, not {old[at]} ({differs.sum()} elements differ)"
    return None


def _tolerance(old: Array) -> Array:
    """A small value may be the difference of typical ones, and so have an error of their size."""
    sizes = np.where(np.isfinite(old), abs(old), 0)
    typical = np.median(sizes[sizes > 0]) if sizes.any() else 0
    return np.asarray(_ROUNDING * np.maximum(sizes, typical))
