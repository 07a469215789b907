"""The hooks, in real Triton and CuPy. Each runs in a process of its own, as a fault would end it.

python -m benchmarks.hardware.hooks triton|cupy
"""

import os
import subprocess
import sys
import tempfile
import warnings
from importlib.util import find_spec

import numpy as np

import sassopt
from benchmarks.hardware.report import Report

_NEEDS = {"triton": ("triton", "torch"), "cupy": ("cupy",)}
_COUNT, _BLOCK, _STEPS, _SECONDS = 1 << 20, 128, 64, 120
_SOURCE = f"""extern "C" __global__ void sparse(int* out, const int* mask, const int* data) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x, x = data[i];
    for (int n = 0; n < {_STEPS}; n++) x = x * x + 3;
    out[i] = mask[i] * x;
}}"""


def section(report: Report) -> None:
    for name, needs in _NEEDS.items():
        if not all(map(find_spec, needs)):
            report.say(f"- {name}: not run, since it needs {' and '.join(needs)}")
            continue
        with report.attempt(name), tempfile.TemporaryDirectory() as cache:
            command, environment = (
                [sys.executable, "-m", __name__, name],
                os.environ | {"SASSOPT_CACHE_DIR": cache},
            )
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=_SECONDS
            )
            if done.returncode:
                raise RuntimeError(done.stderr[-1500:])
            report.say(f"- {name} {done.stdout.strip()}: ran patched, with NumPy's results")


def _triton(arrays: list[np.ndarray]) -> tuple[str, np.ndarray]:
    import torch
    import triton

    from benchmarks.triton_kinds.kernels import sparse

    tensors = [torch.from_numpy(array).cuda() for array in arrays]
    sassopt.patch_triton(sparse)[(_COUNT // _BLOCK,)](*tensors, STEPS=_STEPS, BLOCK=_BLOCK)
    return triton.__version__, tensors[0].cpu().numpy()


def _cupy(arrays: list[np.ndarray]) -> tuple[str, np.ndarray]:
    import cupy

    on_device = tuple(map(cupy.asarray, arrays))
    sassopt.patch_cupy(cupy.RawKernel(_SOURCE, "sparse"))((_COUNT // _BLOCK,), (_BLOCK,), on_device)
    return cupy.__version__, on_device[0].get()


def main() -> None:
    warnings.filterwarnings("error", "sassopt")
    rng = np.random.default_rng(0)
    out, mask, x = rng.integers(1, 99, (3, _COUNT), np.int32)
    mask *= (rng.random(_COUNT // 32) < 0.1).repeat(32)
    version, result = {"triton": _triton, "cupy": _cupy}[sys.argv[1]]([out, mask, x])
    for _ in range(_STEPS):
        x = x * x + 3
    np.testing.assert_array_equal(result, mask * x)
    print(version)


if __name__ == "__main__":
    main()
