"""NVIDIA's compiler and disassemblers, from their PyPI packages, as black boxes."""

import ctypes
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import files
from pathlib import Path

from sassopt.binary.cubin import CubinModule
from sassopt.binary.model import Edit

NOP = 0x000FC000000000000000000000007918
_EXIT = b"\x4d\x79"  # how an unguarded one starts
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
    if "-G" in flags and int(arch.removeprefix("sm_").rstrip("af")) >= 100:
        # After such a build NVRTC 13.5 miscompiles for the rest of its process: it adds the base of
        # a __grid_constant__ parameter twice.
        command = [sys.executable, "-m", __name__, arch, *flags]
        root = Path(__file__).parent.parent
        return subprocess.check_output(command, input=source.encode(), cwd=root)
    return _compile(source, arch, flags, "CUBIN")


def compile_together(sources: Mapping[str, str], arch: str, *flags: str) -> bytes:
    """One cubin of several sources, since nvdisasm takes longer to start than to read a kernel.

    Each source goes into a namespace of its name, which its kernels' mangled names then hold.
    """
    parts = []
    for name, source in sources.items():
        parts += (
            f"namespace in_{name} {{",
            source.replace('extern "C" __global__', "__global__"),
            "}",
        )
        parts += (
            f"#undef {macro}" for macro in re.findall(r"^#define (\w+)", source, re.MULTILINE)
        )
    return compile_cubin("\n".join(parts), arch, *flags)


@cache
def compile_with_cuda12(source: str, arch: str, *flags: str) -> bytes:
    """The same through CUDA 12's ptxas, which writes the older ELF ABI."""
    ptx = _compile(source, "compute_75", flags, "PTX").rstrip(b"\0")
    with tempfile.TemporaryDirectory() as folder:
        text, cubin = Path(folder, "a.ptx"), Path(folder, "a.cubin")
        text.write_bytes(re.sub(rb"\.version .*", b".version 8.7", ptx))
        ptxas = packaged("nvidia-cuda-nvcc-cu12", "bin/ptxas")
        subprocess.run([ptxas, f"-arch={arch}", *flags, "-o", cubin, text], check=True)
        return cubin.read_bytes()


def _compile(source: str, arch: str, flags: Sequence[str], product: str) -> bytes:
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
        return fetch(product)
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
    # Those warnings come with every cubin of CUDA 12.
    complaints = [
        line
        for line in result.stderr.splitlines()
        if not re.search("to Old format|Dataflow analysis disabled", line)
    ]
    if result.returncode or complaints:
        raise RuntimeError(f"{tool}: {result.stderr}")
    return result.stdout


def squeeze(text: str) -> str:
    return "".join(text.split())


def cuobjdump_text(cubin: bytes) -> dict[str, list[str]]:
    """The instructions of each function, as `cuobjdump -sass` prints them."""
    parts = re.split(r"Function : (\S+)", output_of("cuobjdump", cubin, "-sass"))
    found = (
        {int(at, 16): text.strip() for at, text in _LINE.findall(body)} for body in parts[2::2]
    )
    # It leaves out a few words that ptxas emits. Those are empty here.
    bodies = ([lines.get(at, "") for at in range(0, max(lines) + 16, 16)] for lines in found)
    return dict(zip(parts[1::2], bodies, strict=True))


def nvdisasm_text(words: Sequence[int], sm: int) -> list[str | None]:
    """The text of each raw word at its address, or None where nvdisasm calls it illegal."""
    illegal: set[int] = set()
    arch = arch_name(sm).replace("sm_", "SM")
    while words:
        sent = (NOP if index in illegal else word for index, word in enumerate(words))
        result = _run("nvdisasm", b"".join(w.to_bytes(16, "little") for w in sent), "-b", arch)
        if not result.returncode:
            break
        # One bad word silences the output, but the error names them all.
        named = {int(at, 16) // 16 for at in re.findall(r"at address 0x(\w+)", result.stderr)}
        if named <= illegal:
            raise RuntimeError(f"nvdisasm: {result.stderr}")
        illegal |= named
    lines = _LINE.findall(result.stdout) if words else ()
    texts = {int(at, 16) // 16: text.strip() for at, text in lines}
    return [None if index in illegal else texts.get(index) for index in range(len(words))]


def register_marks(cubin: bytes) -> dict[str, dict[int, tuple[set[str], set[str]]]]:
    """For each function and address, the registers that `nvdisasm -plr` marks read and written."""
    found: dict[str, dict[int, tuple[set[str], set[str]]]] = {}
    header: list[str] = []
    for line in output_of("nvdisasm", cubin, "-plr", "-lrm", "narrow").splitlines():
        text, _, chart = line.partition("// |")
        if "GPR" in chart:
            header = []
        if len(header) < 4 and not any("#" in row for row in header):
            header.append(chart)
        if section := re.match(r"\.text\.(\S+):", text):
            marks, columns = found.setdefault(section[1], {}), _chart_columns(header)
        elif chart and (instruction := _LINE.search(text)):
            marks[int(instruction[1], 16)] = tuple(
                {name for at, name in columns.items() if chart[at] in signs}
                for signs in ("vx", "^x")
            )
    return found


def _chart_columns(header: list[str]) -> dict[int, str]:
    """The register at each position. Its file heads the panel, and its digits run downwards."""
    files = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}
    columns = {}
    for panel in re.finditer(r"[^|]+", header[0]):
        for at in range(*panel.span()):
            if digits := "".join(row[at] for row in header[1:] if row[at].isdigit()):
                columns[at] = files[panel[0].strip()] + str(int(digits))
    return columns


def word_marks(words: Sequence[int], sm: int) -> list[tuple[set[str], set[str]]]:
    """The registers that nvdisasm marks on raw words, which it does only inside a cubin."""
    module = CubinModule(compile_cubin('extern "C" __global__ void k() {}', arch_name(sm)))
    (function,) = module.functions
    code = b"".join(word.to_bytes(16, "little") for word in words) + function.code
    origins = [*[None] * len(words), *range(0, len(function.code), 16)]
    exits = [at for at in range(16 * len(words), len(code), 16) if code.startswith(_EXIT, at)]
    cubin = module.edited({"k": Edit(code, 255, origins, exits, drop_capsules=True)})
    marks = register_marks(cubin)["k"]
    return [marks[16 * index] for index in range(len(words))]


def arch_name(sm: int) -> str:
    """From sm_90 on, the `a` target has all of a chip's instructions."""
    return f"sm_{sm}{'a' if sm >= 90 else ''}"


if __name__ == "__main__":  # the child process of `compile_cubin`
    source = sys.stdin.buffer.read().decode()
    sys.stdout.buffer.write(_compile(source, sys.argv[1], sys.argv[2:], "CUBIN"))
