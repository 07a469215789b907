"""Small CUDA kernels that between them use most instructions and most features of a cubin."""

from collections.abc import Iterable
from pathlib import Path

from tools.nvidia import compile_cubin, compile_together


def _source(name: str) -> str:
    return Path(__file__).with_name(f"{name}.cu").read_text()


def kernel_cubin(name: str, arch: str, *flags: str) -> bytes:
    return compile_cubin(_source(name), arch, *flags)


def joint_cubin(names: Iterable[str], arch: str, *flags: str) -> bytes:
    return compile_together({name: _source(name) for name in names}, arch, *flags)
