"""The hook against a mock of CuPy, which needs a GPU even to compile.

The mock follows the path from `RawKernel` to `Module.load` in CuPy's source, with its memo.
"""

import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import sassopt
from tests.passes.specialize.kernels import COUNT, INPUT, KERNELS, keeping_what_is_shorter
from tests.support.live_arrays import DeviceArray
from tests.support.zeros import SOURCE, arguments
from tools.nvidia import compile_cubin

WIDE = SOURCE.replace("int bias", "long long bias").replace("+ bias", "+ (int)bias")


@pytest.fixture
def cupy(monkeypatch, tmp_path):
    launched = []

    class Module:
        def load(self, cubin):
            self.cubin = cubin

    @cache
    def raw_module(code, log_stream):
        module = compiler.function.Module()
        module.load(compile_cubin(code, "sm_89")[:-1])  # as its wrapper of NVRTC does
        return module

    class RawKernel:
        def __init__(self, code, name):
            self.code, self.name, self.module = code, name, None
            self.max_dynamic_shared_size_bytes, self.preferred_shared_memory_carveout = 49152, -1

        def __copy__(self):
            return RawKernel(self.code, self.name)

        def compile(self, log_stream=None):
            self.module = raw_module(self.code, log_stream)

        @property
        def kernel(self):
            return self.module or self.compile() or self.module

        def __call__(self, grid, block, args, shared_mem=0):
            launched.append((self.kernel.cubin, self.max_dynamic_shared_size_bytes))

    function = SimpleNamespace(Module=Module)
    compiler, runtime = SimpleNamespace(function=function), SimpleNamespace(getDevice=lambda: 0)
    mock = SimpleNamespace(
        cuda=SimpleNamespace(runtime=runtime), RawKernel=RawKernel, launched=launched
    )
    for name, module in {"": mock, ".cuda.compiler": compiler, ".cuda.function": function}.items():
        monkeypatch.setitem(sys.modules, f"cupy{name}", module)
    monkeypatch.setenv("SASSOPT_CACHE_DIR", str(tmp_path))
    yield mock
    assert compiler.function is function


def launch(kernel):
    *arrays, bias = arguments().values()
    kernel((2,), (128,), (*map(DeviceArray, arrays), bias))


def test_the_clone_is_patched_and_has_the_originals_attributes(cupy):
    original = cupy.RawKernel(WIDE, "k")
    original.max_dynamic_shared_size_bytes = 60000
    launch(kernel := sassopt.patch_cupy(original))
    kernel.max_dynamic_shared_size_bytes = 70000
    launch(kernel)
    launch(original)
    (new, _), *_, (old, _) = cupy.launched
    assert cupy.launched == [(new, 60000), (new, 70000), (old, 70000)]
    old += b"\0"
    assert old == compile_cubin(WIDE, "sm_89")
    verdict = sassopt.verify(
        old, new, sassopt.Launch("k", 2, 128, arguments() | {"bias": np.int64(3)})
    )
    assert verdict and verdict.cycles[1] < verdict.cycles[0]


def test_the_cache_spares_the_work_unless_it_is_damaged(cupy, tmp_path, monkeypatch):
    launch(sassopt.patch_cupy(cupy.RawKernel(WIDE, "k")))
    (entry,) = tmp_path.iterdir()
    monkeypatch.setattr("sassopt.hooks.cached.patch_jobs", None)
    launch(sassopt.patch_cupy(cupy.RawKernel(WIDE, "k")))
    assert len(set(cupy.launched)) == 1

    def misses(**settings):
        with pytest.warns(RuntimeWarning, match="not callable"):
            launch(sassopt.patch_cupy(cupy.RawKernel(WIDE, "k"), **settings))

    misses(fast_math=True)
    with monkeypatch.context() as other_version:
        other_version.setattr("sassopt.hooks.cached.own_digest", str)
        misses()
    entry.write_bytes(entry.read_bytes()[:-1])
    misses()


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (
            "__constant__ int c;" + WIDE.replace("* x;", "* x + c;"),
            "share the original's variables",
        ),
        (
            "__device__ int d;" + WIDE.replace("* x;", "* x + d++;"),
            "share the original's variables",
        ),
        (SOURCE, "k takes 4 bytes there, and int64 gives 8"),
    ],
)
def test_it_falls_back_with_one_warning(cupy, source, reason):
    kernel = sassopt.patch_cupy(cupy.RawKernel(source, "k"))
    with pytest.warns(RuntimeWarning, match=f"k runs unpatched: .*{reason}"):
        launch(kernel)
    launch(kernel)
    assert [cubin for cubin, _ in cupy.launched] == [compile_cubin(source, "sm_89")[:-1]] * 2


def test_it_is_specialized_for_its_first_launch(cupy):
    kernel = KERNELS["unsigned"]
    arrays = map(DeviceArray, (np.zeros(COUNT, np.int64), INPUT))
    with keeping_what_is_shorter():
        hooked = sassopt.patch_cupy(cupy.RawKernel(kernel.code, "k"))
        hooked((4,), (64,), (*arrays, *map(np.uint32, kernel.values.values())))
    ((cubin, _),) = cupy.launched
    assert kernel.executed(cubin) < 0.7 * kernel.executed(cubin, a=8)
