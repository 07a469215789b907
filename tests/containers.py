"""Builds fatbins and host files, and edits them through the command line."""

import os
import platform
import random
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.support import ROOT, kernel_cubin
from tools.hosts import llvm, pack_fatbin
from tools.nvidia import output_of

MACHINE = platform.machine()
PACKINGS = {
    "plain": (),
    "lz4": ("--compress-all", "--compress-mode=speed"),
    "zstd": ("--compress-all", "--compress-mode=balance"),
}
PTX = b".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry horner() { ret; }\n"
MARK = "0x15a550f7"  # the last constant that `grow` adds


@cache
def fatbin(kernel, packing, *archs):
    """Its cubins, then PTX."""
    images = [(arch, kernel_cubin(kernel, arch)) for arch in archs]
    return pack_fatbin([*images, ("sm_75", PTX)], *PACKINGS[packing])


def grow(cli, source, output, kernel="negate", arch="sm_75", lines=200, status=0):
    """Adds instructions to a kernel, whose random constants do not compress."""
    rng = random.Random(str(output))
    constants = [*(hex(rng.getrandbits(31)) for _ in range(lines)), MARK]
    added = "".join(f"\n[B------:R-:W-:-:S06] MOV R30, {bits}" for bits in constants)
    listing = cli("dis", source, "--kernel", kernel, "--arch", arch).out
    Path("grown.sass").write_text(listing.replace("\n[", f"{added}\n[", 1))
    return cli("asm", "grown.sass", "--into", source, "-o", output, status=status)


def marks(path):
    """How many grown kernels cuobjdump finds. It dumps words much faster than it decodes them."""
    return output_of("cuobjdump", Path(path).read_bytes(), "-elf").count(MARK)


@cache
def _compiled(source, machine, data, *flags):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").write_bytes(data)
        flags = (f"--target={machine}-linux-gnu", "-O1", "-fPIC", "-fno-stack-protector", *flags)
        output = Path(folder, "out.o")
        source = ROOT / "tests/hosts" / source
        llvm("clang", *flags, f'-DFILE="{folder}/data"', "-c", source, "-o", output)
        return output.read_bytes()


def unit(name, data, machine=MACHINE, section=".nv_fatbin"):
    """Writes NAME.o, whose function register_NAME registers a fatbin."""
    flags = f"-DNAME=register_{name}", f'-DSECTION="{section}"'
    Path(f"{name}.o").write_bytes(_compiled("unit.c", machine, data, *flags))
    return f"{name}.o"


def _interpreter():
    """The dynamic loader that this Python runs under."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return next(line.split()[-1] for line in lines if "/ld-" in line)


def link(kind, output, *inputs, machine=MACHINE, flags=("--build-id",)):
    defines, options = {
        "library": (["-DLIBRARY"], ["-shared"]),
        "pie": ([], ["-pie", f"--dynamic-linker={_interpreter()}"]),
        "fixed": ([], ["-static"]),
        "relr": (["-DRELR"], ["-pie", "--no-dynamic-linker", "--pack-dyn-relocs=relr"]),
    }[kind]
    Path("runtime.o").write_bytes(_compiled("runtime.c", machine, b"", *defines))
    llvm("ld.lld", *options, *flags, "runtime.o", *inputs, "-o", output)
    return output


def registered(path):
    """The fatbins that a library or an executable hands to the runtime when it is loaded."""
    command = [os.path.realpath(path)]
    if path.endswith(".so"):
        command = [sys.executable, "-SI", "-c", f"import ctypes; ctypes.CDLL({command[0]!r})"]
    return subprocess.run(command, check=True, capture_output=True).stdout
