"""Other projects' kernels whose gradients are often zero, cut from checkouts of those projects."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.real_zeros import scenes
from benchmarks.workloads.scenes import Launch

# Stands in for the headers that need a project's whole build.
_PRELUDE = """
#include <cstdint>
#include <type_traits>
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;
namespace at { using Half = __half; }
using floatX = __nv_bfloat16;
#define GELU_SCALING_FACTOR sqrtf(2.0f / M_PI)
#define ALL(zero) __all_sync(__activemask(), zero)
"""
_FLAGS = "-cubin", "-w", "--expt-relaxed-constexpr"  # PyTorch's builds pass the last; glm needs it


class Case(NamedTuple):
    project: str  # the name of its checkout
    file: str
    kernel: str  # with its template arguments
    scene: Callable[[scenes.Data], Launch]
    vote: Sequence[tuple[str, str]]  # patterns in the kernel, with what takes their place
    helpers: Sequence[str] = ()  # device functions of the same file
    before: Sequence[tuple[str, str]] = ()  # files, each with a pattern for a part that it needs
    flags: Sequence[str] = ()


_SPLATS = "diff-gaussian-rasterization", "cuda_rasterizer/backward.cu"
_SPLAT_HEAD = [(_SPLATS[1], r'#include "backward.h".*?#include "auxiliary.h"')]
_ATTENTION = "models/ops/src/cuda/ms_deform_im2col_cuda.cuh"
# fmt: off
CASES = {
    "llm.c GELU, bfloat16": Case(
        "llm.c", "llmc/gelu.cuh", "gelu_backward_inplace_kernel", scenes.packed_gelu,
        [(r"(x128 packed_inp = [^;]*;)([^;]*;)", r"""\2 int4 bits = packed_dout.get_bits();
         if (ALL(!((bits.x | bits.y | bits.z | bits.w) & 0x7fff7fff))) return; \1""")],
        before=[("llmc/cuda_utils.cuh", r"^template<class ElementType>\nstruct.*? x128;")],
        flags=["--use_fast_math"],
    ),
    "llm.c GELU, float": Case(
        "llm.c", "train_gpt2_fp32.cu", "gelu_backward_kernel", scenes.gelu,
        [(r"float x =", r"if (ALL(dout[i] == 0)) { dinp[i] = 0; return; } \g<0>")],
    ),
    "llm.c encoder": Case(
        "llm.c", "train_gpt2_fp32.cu", "encoder_backward_kernel", scenes.encoder,
        [(r"int bt =", r"if (ALL(dout[idx] == 0)) return; \g<0>")],
    ),
    "splatting, render": Case(
        *_SPLATS, "renderCUDA<3>", scenes.render,
        [(r"float last_alpha =",
          r"done |= ALL(!inside || !(dL_dpixel[0] || dL_dpixel[1] || dL_dpixel[2])); \g<0>")],
        before=_SPLAT_HEAD,
    ),
    "splatting, covariance": Case(
        *_SPLATS, "computeCov2DCUDA", scenes.covariance,
        [(r"float3 t =", r"""if (ALL(!(dL_dconic.x || dL_dconic.y || dL_dconic.z))) {
         for (int i = 0; i < 6; i++) dL_dcov[6 * idx + i] = 0;
         dL_dmeans[idx] = {}; return; } \g<0>""")],
        before=_SPLAT_HEAD,
    ),
    "splatting, preprocess": Case(
        *_SPLATS, "preprocessCUDA<3>", scenes.preprocess,
        [(r"float3 m =", r"""bool any = dL_dmean2D[idx].x || dL_dmean2D[idx].y;
         for (int i = 0; i < 3; i++) any |= dL_dcolor[3 * idx + i] != 0;
         for (int i = 0; i < 6; i++) any |= dL_dcov3D[6 * idx + i] != 0;
         if (ALL(!any)) {
         for (int i = 0; shs && i < 3 * (D + 1) * (D + 1); i++) dL_dsh[3 * idx * M + i] = 0;
         if (scales) dL_dscale[idx] = {}, ((float4*)dL_drot)[idx] = {};
         return; } \g<0>""")],
        ["computeColorFromSH", "computeCov3D"], _SPLAT_HEAD,
    ),
    "torch-ngp hash grid": Case(
        "torch-ngp", "gridencoder/src/gridencoder.cu", "kernel_grid_backward<float, 3, 2, 2>",
        scenes.hash_grid,
        [(r"const uint32_t hashmap_size", r"if (ALL(!(grad[0] || grad[1]))) return; \g<0>")],
        ["smoothstep", "fast_hash", "get_grid_index"],
    ),
    "torch-ngp compositing": Case(
        "torch-ngp", "raymarching/src/raymarching.cu",
        "kernel_composite_rays_train_backward<float>", scenes.compositing,
        [(r"while \(step", r"""
         if (ALL(!(grad_image[0] || grad_image[1] || grad_image[2] || grad_weights_sum[0]))) {
         for (; step < num_steps && T >= T_thresh; step++) {
         T *= __expf(-sigmas[step] * deltas[2 * step]); grad_sigmas[step] = 0;
         for (int i = 0; i < 3; i++) grad_rgbs[3 * step + i] = 0; }
         return; } \g<0>""")],
    ),
    "torch-ngp harmonics": Case(
        "torch-ngp", "shencoder/src/shencoder.cu", "kernel_sh_backward<float>", scenes.harmonics,
        [(r"grad_inputs\[t\] \+=", r"if (!ALL(grad[ch] == 0)) \g<0>")],
    ),
    "Deformable DETR attention": Case(
        "Deformable-DETR", _ATTENTION, "ms_deformable_col2im_gpu_kernel_gm<float>",
        scenes.attention,
        [(r"int _temp =", r"if (ALL(grad_col[index] == 0)) continue; \g<0>")],
        ["ms_deform_attn_col2im_bilinear_gm"],
        [(_ATTENTION, r"^#define CUDA_KERNEL_LOOP.*?\n\n")],
    ),
}
# fmt: on


def _part(path: Path, pattern: str) -> str:
    if not (match := re.search(pattern, path.read_text(), re.DOTALL | re.MULTILINE)):
        raise SystemExit(f"{path} has nothing that matches {pattern}")
    return match[0]


def _function(path: Path, name: str) -> str:
    start = r"^(template[^\n]*\n)?[^\n]*__(device|global)__[^\n;]*(\s|\)\n)"
    return _part(path, rf"{start}{name}\(.*?^}}")


def source_of(case: Case, root: Path, voted: bool) -> str:
    folder = root / case.project
    kernel = _function(folder / case.file, case.kernel.partition("<")[0])
    for pattern, text in case.vote if voted else ():
        kernel, count = re.subn(pattern, text, kernel, count=1)
        if not count:
            raise SystemExit(f"{case.kernel} has nothing that matches {pattern}")
    parts = [_part(folder / file, pattern) for file, pattern in case.before]
    parts += [_function(folder / case.file, name) for name in case.helpers]
    return "\n".join([_PRELUDE, *parts, kernel, f"auto* instance = {case.kernel};"])


def compiled(case: Case, root: Path, arch: str, voted: bool = False) -> bytes:
    includes = root / "glm", (root / case.project / case.file).parent
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.cu"), Path(folder, "kernel.cubin")
        source.write_text(source_of(case, root, voted))
        flags = *_FLAGS, *case.flags, f"-arch={arch}", *(f"-I{path}" for path in includes)
        subprocess.run(["nvcc", *flags, "-o", cubin, source], check=True)
        return cubin.read_bytes()
