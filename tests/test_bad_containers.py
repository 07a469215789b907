"""A fatbin or a host file that cannot be used gets status 2 and the cause, never a traceback."""

import random
import struct
from pathlib import Path

import pytest
import zstandard

from sassopt.binary.load import load_module
from sassopt.binary.model import Edit
from sassopt.errors import InputError, Unsupported
from tests.containers import PTX, fatbin, link, unit
from tests.support import kernel_cubin
from tools.hosts import llvm, pack_fatbin
from tools.nvidia import compile_cubin


def entry(payload, kind=2, sm=75, flags=0, plain_size=0):
    compressed_size = len(payload) if plain_size else 0
    fields = kind, 64, len(payload), compressed_size, sm, flags, plain_size
    return struct.pack("<H2xIQI8xI8xQ8xQ", *fields) + payload


def fatbin_of(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def archive_of(member):
    return b"!<arch>\n" + b"%-48s%-10d`\n" % (b"inner/", len(member)) + member


def cubin():
    return kernel_cubin("overloads", "sm_75")


REFUSALS = {
    "it holds only PTX for sm_75; sassopt needs": lambda: pack_fatbin([("sm_75", PTX)]),
    "it holds only PTX for sm_90;": lambda: fatbin_of(
        entry(compile_cubin("", "sm_75")), entry(PTX, 1, 90)
    ),
    "only sm_61, sm_70, LTO IR for sm_90;": lambda: fatbin_of(
        entry(b"", 8, 90), entry(b"", sm=70), entry(b"", sm=61)
    ),
    "--concat": lambda: pack_fatbin(
        [(arch, kernel_cubin("overloads", arch)) for arch in ("sm_75", "sm_90")],
        "--concat",
        "--compress-all",
    ),
    "unknown packing": lambda: fatbin_of(entry(b"x", flags=0x1000, plain_size=9)),
    "no GPU code": lambda: Path(unit("empty", b"", section=".rodata")).read_bytes(),
    "the limit is 256 MiB": lambda: fatbin_of(entry(b"x", flags=0x2000, plain_size=1 << 29)),
    "limit of 8 GiB": lambda: fatbin_of(*[entry(b"x", flags=0x8000, plain_size=1 << 28)] * 33),
    "more than 50000": lambda: fatbin_of() * 50_001,
    "stated 99 bytes": lambda: fatbin_of(
        entry(zstandard.compress(bytes(1 << 24)), flags=0x8000, plain_size=99)
    ),
    "compressed data is damaged": lambda: fatbin_of(entry(b"\xff", flags=0x2000, plain_size=99)),
    "cubin 1 (sm_90): the cubin inside is for sm_75": lambda: fatbin_of(entry(cubin(), sm=90)),
    "should start a fatbin": lambda: fatbin_of(entry(cubin())) + b"junk",
    "thin archive": lambda: b"!<thin>\n",
    "member inner: an archive": lambda: archive_of(archive_of(fatbin_of())),
    "member inner: a bare cubin": lambda: archive_of(cubin()),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_file_with_nothing_to_read(cli, cause):
    Path("in").write_bytes(REFUSALS[cause]())
    message = cli("patch", "in", "-o", "out", status=2).err
    assert message.startswith("sassopt: error: in: ")
    assert cause in message
    assert not Path("out").exists()


def test_unreadable_entries_are_kept_even_when_room_is_short(cli):
    roomy = zstandard.compress(cubin(), -9)
    roomy += bytes(-len(roomy) % 8)
    old = entry(roomy, sm=70, flags=0x8000, plain_size=len(cubin()))
    others = [old, entry(b"opaque!!", 8), entry(b"unknown!", 77)]
    link("pie", "a", unit("first", fatbin_of(*others, entry(cubin()))), unit("second", fatbin_of()))
    assert b"".join(others) in longer(Path("a").read_bytes())[Path("a").stat().st_size :]


def longer(data):
    """The file with NOPs behind one function."""
    module = load_module(data)
    function = module.functions[0]
    origins = [*range(0, len(function.code), 16), *[None] * 8]
    exits = [at for at in origins[:-8] if function.code[at] == 0x4D]
    edit = Edit(function.code + function.code[-16:] * 8, function.registers, origins, exits)
    return module.edited({function.key: edit})


def samples():
    first = unit("first", fatbin("nan_immediates", "plain", "sm_75"))
    second = unit("second", fatbin("nan_immediates", "lz4", "sm_90"))
    llvm("ar", "rcs", "both.a", first, second)
    return first, "both.a", link("pie", "program", "both.a")


def test_a_file_cut_anywhere(cli):
    zstd = fatbin("nan_immediates", "zstd", "sm_75")
    for data in (zstd, *(Path(name).read_bytes() for name in samples())):
        for size in range(1, len(data), len(data) // 23):
            with pytest.raises(InputError, match="truncated"):
                load_module(data[:size])


def test_damage_outside_the_cubins_is_refused_or_harmless(cli):
    rng, refused, written = random.Random(0), 0, 0
    inner = kernel_cubin("nan_immediates", "sm_75")
    for name in samples():
        data = Path(name).read_bytes()
        assert len(longer(data)) > len(data)
        start = data.index(inner)
        places = [*range(start), *range(start + len(inner), len(data))]
        for _ in range(60):
            damaged = bytearray(data)
            for at in rng.sample(places, 6):
                damaged[at] = rng.choice((0, 1, 0x80, 0xFF, rng.randrange(256)))
            try:
                written += bool(longer(bytes(damaged)))
            except (InputError, Unsupported):
                refused += 1
    assert min(refused, written) > 20
