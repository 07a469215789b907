"""There are no zeros: dense fp64 samples go through shuffles, divisions and a square root."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover

EXPECT = "neutral"
RTOL, ATOL = 1e-11, 1e-12


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    rows, columns = 126 * scale, 200
    xs = rng.uniform(1, 5, (rows, columns))
    slope, intercept = rng.uniform(-2, 2, (2, rows, 1))
    args = {
        "fit": np.zeros((rows, 3)),
        "xs": xs,
        "ys": slope * xs + intercept + rng.normal(0, 0.5, xs.shape),
        "rows": np.int32(rows),
        "columns": np.int32(columns),
    }
    return cover((32 * rows,), (128,), args)


def reference(args: Args) -> Args:
    pairs = zip(args["xs"], args["ys"], strict=True)
    return {"fit": np.array([[*np.polyfit(x, y, 1), np.corrcoef(x, y)[0, 1]] for x, y in pairs])}
