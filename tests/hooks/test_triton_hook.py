"""The hook against real Triton, whose driver is replaced by one that launches in the emulator."""

import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import triton
import triton.language as tl

import sassopt
from sassopt.driver.program import emulated
from tests.passes.specialize.kernels import function_in, keeping_what_is_shorter
from tests.support.live_arrays import Tensor


def sparse(out, mask, data, count, step, bias=3, BLOCK: tl.constexpr = 128):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK) * step
    x = tl.load(data + at)
    for _ in tl.static_range(96):
        x = x * x + bias
    tl.store(out + at, tl.load(mask + at) * x + count)


class Driver:
    """The part of Triton's driver that a launch uses."""

    def __init__(self):
        self.utils, self.loaded, self.cycles, self.refuses = self, [], [], False
        self.unloaded, self.launches = [], []

    def get_current_target(self):
        return triton.backends.compiler.GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_device_properties(self, device):
        return {"max_shared_mem": 1 << 16}

    def load_binary(self, name, cubin, shared, device):
        if self.refuses and cubin not in self.loaded:
            raise RuntimeError("Triton Error [CUDA]: device kernel image is invalid")
        self.loaded.append(cubin)
        return (self, cubin), cubin, 32, 0, 1024

    def unload_module(self, module):
        owner, cubin = module
        owner.unloaded.append(cubin)

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, cubin, packed, described, enter, leave, *values):
            kinds = source.signature.values()
            passed = [v for v, kind in zip(values, kinds, strict=True) if kind != "constexpr"]
            block = 32 * metadata.num_warps
            self.launches.append(
                sassopt.Launch(metadata.name, (x, y, z), block, [*passed, None, None])
            )
            ran = sassopt.run(cubin, self.launches[-1])
            values[0].array[:] = ran.buffers["arg0"]
            self.cycles.append(ran.cycles)

        return launch


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setenv("SASSOPT_CACHE_DIR", str(tmp_path / "sassopt"))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")  # it warns if this is unset
    mock = Driver()
    triton.runtime.driver.set_active(mock)  # for good: a kernel unloads when it is collected
    return mock


def launched(kernel):
    """Launches it, and holds the result against NumPy's."""
    out, mask, x = np.random.default_rng(0).integers(1, 99, (3, 4096), np.int32)
    mask[:-32] = 0
    kernel[lambda meta: (4096 // meta["BLOCK"],)](Tensor(out), Tensor(mask), Tensor(x), 7, step=1)
    for _ in range(96):
        x = x * x + 3
    np.testing.assert_array_equal(out, mask * x + 7)


def test_one_line_makes_a_kernel_faster_and_the_next_run_uses_the_cache(driver, monkeypatch):
    launched(kernel := triton.jit(sparse))
    launched(sassopt.patch_triton(kernel))
    original, patched = driver.loaded
    assert driver.cycles[1] < driver.cycles[0]
    assert sassopt.verify(original, patched)

    monkeypatch.setattr("sassopt.hooks.cached.patch_jobs", None)
    wrapped = triton.heuristics({"BLOCK": lambda args: 128})(triton.jit(sparse))
    launched(sassopt.patch_triton(wrapped))
    launched(triton.jit(sparse))  # Triton's own cache still has the original
    assert driver.loaded[2:] == [patched, original]


def test_a_cubin_that_the_driver_refuses_is_replaced_by_the_original(driver):
    launched(triton.jit(sparse))
    driver.refuses = True
    with pytest.warns(RuntimeWarning, match="sparse runs unpatched: .*image is invalid"):
        launched(sassopt.patch_triton(triton.jit(sparse)))
    assert driver.loaded[1] == driver.loaded[0]


def test_what_a_captured_graph_may_launch_stays_loaded(driver, monkeypatch):
    monkeypatch.setattr("sassopt.hooks.for_triton.patched_cubin", lambda cubin, *_: cubin)
    launched(kernel := triton.jit(sparse))
    launched(sassopt.patch_triton(kernel))
    sassopt.patch_triton(kernel, fast_math=True)
    gc.collect()
    assert (len(driver.loaded), driver.unloaded) == (2, [])


def test_nothing_is_copied_during_a_capture(driver, monkeypatch):
    cuda = SimpleNamespace(is_initialized=lambda: True, is_current_stream_capturing=lambda: True)
    kernel = sassopt.patch_triton(triton.jit(sparse))
    monkeypatch.setitem(
        sys.modules, "torch", SimpleNamespace(cuda=cuda, Tensor=type("Other", (), {}))
    )
    monkeypatch.setattr("sassopt.hooks.for_triton.entries_of", None)
    with pytest.warns(RuntimeWarning, match="would spoil the capture"):
        launched(kernel)


def test_torch_compile_is_told_that_it_gets_the_original():
    """Inductor reads `kernel.src` in torch/_inductor/codegen/wrapper.py, and compiles that."""
    kernel = sassopt.patch_triton(triton.jit(sparse))
    assert kernel.src == triton.jit(sparse).src and isinstance(kernel, triton.JITFunction)
    with pytest.warns(RuntimeWarning, match="sparse runs unpatched: torch.compile"):
        eval("kernel.src", {"__name__": "torch._inductor.codegen.wrapper", "kernel": kernel})


def test_an_old_triton_is_left_alone(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.4.0+git1234")
    with pytest.warns(RuntimeWarning, match=r"needs Triton 3.5 or later, not 3.4.0"):
        assert "run" not in vars(sassopt.patch_triton(triton.jit(sparse)))


def test_a_warmup_does_not_keep_a_launch_from_being_patched(driver):
    kernel, data = sassopt.patch_triton(triton.jit(sparse)), Tensor(np.zeros(4096, np.int32))
    with pytest.warns(RuntimeWarning, match="a warmup has no data"):
        warm = kernel.warmup(data, data, data, 7, step=1, grid=(32,))
    launched(kernel)
    assert driver.loaded != [warm.kernel] and sassopt.verify(warm.kernel, *driver.loaded)


def transposed(out, data, rows, columns):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + at, tl.load(data + at % rows * columns + at // rows % columns))


def test_it_is_specialized_for_its_first_launch_and_right_for_others(driver):
    kernel, data = sassopt.patch_triton(triton.jit(transposed)), np.arange(4096, dtype=np.int32)
    with keeping_what_is_shorter():
        for rows, columns in ((12, 20), (20, 12)):
            kernel[(2,)](Tensor(out := np.zeros(256, np.int32)), Tensor(data), rows, columns)
            np.testing.assert_array_equal(out[:240], data[:240].reshape(rows, columns).T.ravel())
    (function,) = map(function_in, driver.loaded)
    first, other = (emulated(function, launch._launch) for launch in driver.launches)
    assert first.warp_instructions < 0.7 * other.warp_instructions
