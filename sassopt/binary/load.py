"""Tells a binary's kind from its content."""

from collections import Counter

from sassopt.binary import cubin, elf, toy
from sassopt.binary.model import Module
from sassopt.errors import InputError

_FATBIN_MAGIC = bytes.fromhex("50ed55ba")
_EXTRACT = "which sassopt cannot open yet; `cuobjdump -xelf all` extracts the cubins in it"


def load_module(data: bytes) -> Module:
    module = _open(data)
    counts = Counter(function.name for function in module.functions)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"two functions are named {repeated[0]}")
    return module


def _open(data: bytes) -> Module:
    if not data:
        raise InputError("the file is empty")
    if toy.MAGIC.startswith(data[: len(toy.MAGIC)]):
        return toy.ToyModule(data)
    if elf.MAGIC.startswith(data[: len(elf.MAGIC)]):
        if len(data) >= 20 and int.from_bytes(data[18:20], "little") != cubin.MACHINE:
            raise InputError(f"this is an ELF file for a host processor, {_EXTRACT}")
        return cubin.CubinModule(data)
    if data.startswith((_FATBIN_MAGIC, b"!<arch>")):
        raise InputError(f"this is a fatbin or an archive, {_EXTRACT}")
    raise InputError(f"this is neither a toy128 binary nor a cubin: it starts with {data[:8]!r}")
