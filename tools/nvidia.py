"""NVIDIA's compiler and disassemblers, from their PyPI packages, as black boxes."""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from importlib.metadata import files
from pathlib import Path

NOP = 0x000FC000000000000000000000007918
_LINE = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(.*?);")


@cache
def packaged(package: str, pattern: str) -> Path:
    return next(Path(file.locate()) for file in files(package) or () if file.match(pattern))


@cache
def _nvrtc() -> ctypes.CDLL:
    # NVRTC opens its builtins by name, which works once they are loaded.
    ctypes.CDLL(str(packaged("nvidia-cuda-nvrtc", "libnvrtc-builtins.so.*")))
    return ctypes.CDLL(str(packaged("nvidia-cuda-nvrtc", "libnvrtc.so.*")))


@cache
def compile_cubin(source: str, arch: str, *flags: str) -> bytes:
    """Compiles CUDA source with NVRTC, which needs no host compiler."""
    nvrtc, program = _nvrtc(), ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    options = [option.encode() for option in (f"-arch={arch}", *flags)]
    try:
        array = (ctypes.c_char_p * len(options))(*options)
        if nvrtc.nvrtcCompileProgram(program, len(options), array):
            raise RuntimeError(fetch("ProgramLog").decode())
        return fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def _run(tool: str, data: bytes, *arguments: str) -> subprocess.CompletedProcess[str]:
    program = packaged(f"nvidia-cuda-{tool}", f"bin/{tool}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.cubin")
        path.write_bytes(data)
        return subprocess.run([program, *arguments, path], capture_output=True, text=True)


def output_of(tool: str, data: bytes, *arguments: str) -> str:
    """What `nvdisasm` or `cuobjdump` prints for a file that it must accept without complaint."""
    result = _run(tool, data, *arguments)
    if result.returncode or result.stderr:
        raise RuntimeError(f"{tool}: {result.stderr}")
    return result.stdout


def squeeze(text: str) -> str:
    return "".join(text.split())


def cuobjdump_text(cubin: bytes) -> dict[str, list[str]]:
    """The instructions of each function, as `cuobjdump -sass` prints them."""
    parts = re.split(r"Function : (\S+)", output_of("cuobjdump", cubin, "-sass"))
    bodies = ([text.strip() for _, text in _LINE.findall(body)] for body in parts[2::2])
    return dict(zip(parts[1::2], bodies, strict=True))


def nvdisasm_text(words: list[int], sm: int) -> list[str | None]:
    """The text of each raw word at its address, or None where nvdisasm calls it illegal."""
    illegal: set[int] = set()
    while True:
        sent = (NOP if index in illegal else word for index, word in enumerate(words))
        result = _run("nvdisasm", b"".join(w.to_bytes(16, "little") for w in sent), "-b", f"SM{sm}")
        if not result.returncode:
            break
        # One bad word silences the output, but the error names them all.
        named = {int(at, 16) // 16 for at in re.findall(r"at address 0x(\w+)", result.stderr)}
        if named <= illegal:
            raise RuntimeError(f"nvdisasm: {result.stderr}")
        illegal |= named
    texts = {int(at, 16) // 16: text.strip() for at, text in _LINE.findall(result.stdout)}
    return [None if index in illegal else texts.get(index) for index in range(len(words))]
