"""Makes other libraries' kernels use patched cubins. Neither library is imported until needed."""

from sassopt.hooks.for_cupy import patch_cupy
from sassopt.hooks.for_triton import patch_triton

__all__ = ["patch_cupy", "patch_triton"]
