"""Tells a binary's kind from its content."""

from sassopt.binary import archive, cubin, elf, fatbin, toy
from sassopt.binary.container import Container
from sassopt.binary.fatbin import Budget, FatbinRun, Holder
from sassopt.binary.host_elf import HostFile
from sassopt.binary.model import Module
from sassopt.errors import InputError

_MACHINE_FIELD = slice(18, 20)
_TEXT_SAMPLE = 64  # bytes


def load_module(data: bytes) -> Module:
    if not data:
        raise InputError("the file is empty")
    if _starts(data, toy.MAGIC):
        return toy.ToyModule(data)
    if _starts(data, elf.MAGIC) and not _is_host(data):
        return cubin.CubinModule(data)
    return Container(data, _holder(data))


def _starts(data: bytes, magic: bytes) -> bool:
    """True also for a file that is cut inside its magic, so that it is called truncated."""
    return magic.startswith(data[: len(magic)])


def _is_host(data: bytes) -> bool:
    return data[_MACHINE_FIELD] != cubin.MACHINE.to_bytes(2, "little")


def _holder(data: bytes) -> Holder:
    if _starts(data, elf.MAGIC):
        return HostFile(memoryview(data), Budget())
    if _starts(data, fatbin.MAGIC):
        return FatbinRun(memoryview(data), Budget())
    if _starts(data, archive.MAGIC):
        return archive.Archive(memoryview(data), Budget(), _member)
    if data.startswith(archive.THIN_MAGIC):
        raise InputError("a thin archive only names its members; give those files instead")
    kinds = "a toy128 binary, a cubin, a fatbin, an ELF host file or an archive"
    is_text = data[:_TEXT_SAMPLE].isascii() and b"\0" not in data[:_TEXT_SAMPLE]
    hint = "; `nvcc -cubin` compiles source or PTX, and `sassopt asm` a listing" * is_text
    raise InputError(f"this is not {kinds}: it starts with {data[:8]!r}{hint}")


def _member(data: memoryview, budget: Budget) -> Holder | None:
    start = bytes(data[: _MACHINE_FIELD.stop])
    if start.startswith(fatbin.MAGIC):
        return FatbinRun(data, budget)
    if start.startswith(archive.MAGIC):
        raise InputError("an archive inside an archive is not read; `ar x` extracts it")
    if not start.startswith(elf.MAGIC):
        return None
    if not _is_host(start):
        raise InputError("a bare cubin inside an archive is not read; `ar x` extracts it")
    return HostFile(data, budget)
