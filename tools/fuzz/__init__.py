"""A differential fuzzer: random CUDA kernels, compiled, patched, and run before and after."""
