"""When code moves, all that points into it must follow."""

import re
from pathlib import Path
from unittest import mock

import pytest

from sassopt.binary.load import load_module
from sassopt.binary.sections import Elf
from tests.support import ROOT, kernel_cubin
from tools.kernels import joint_cubin
from tools.moved_code import stale_pointers, with_nops
from tools.nvidia import compile_with_cuda12, cuobjdump_text, output_of

DENSE = "--jump-table-density=50"
TABLES = ["-DTABLE", "-lineinfo"]
# A piece of text that shows each kernel's construct.
SIGNS = {
    "switch_table": "BRX",
    "divide_subroutine": "CALL.REL",
    "function_pointers": "CALL.REL.NOINC R",
    "printf_call": "LEPC",
    "line_tables": "CALL.REL",
    "offset_attributes": "SHFL",
    "async_copy": "DEPBAR",
    "cache_hints": "LDG",
    "tma": "SYNCS",
    "wgmma": "HGMMA",
}
# A target, flags, the kernels that share a cubin, and the signs that those flags change.
CASES = [
    ("sm_75", [DENSE], "switch_table function_pointers", {}),
    ("sm_89", [DENSE], "switch_table", {}),
    ("sm_120", [DENSE], "switch_table function_pointers", {}),
    ("sm_80", [], "printf_call async_copy", {}),
    ("sm_86", [], "divide_subroutine offset_attributes cache_hints", {}),
    ("sm_90", [], "function_pointers printf_call offset_attributes", {}),
    ("sm_90a", [], "tma wgmma", {}),
    ("sm_100", [], "divide_subroutine", {}),
    ("sm_75", TABLES, "function_pointers line_tables", {"function_pointers": "c[0x2]"}),
    ("sm_90", TABLES, "function_pointers line_tables", {"function_pointers": "c[0x2]"}),
    ("sm_75", ["-rdc=true", "-lineinfo"], "divide_subroutine", {"divide_subroutine": "CALL.ABS"}),
    ("sm_90", ["-rdc=true", "-lineinfo"], "divide_subroutine", {"divide_subroutine": "CALL.ABS"}),
    ("sm_80", ["-rdc=true"], "function_pointers", {"function_pointers": "RET.ABS"}),
]


@pytest.mark.parametrize(("arch", "flags", "names", "signs"), CASES)
def test_it_is_reassembled_lifted_and_moved(cli, arch, flags, names, signs):
    Path("a.cubin").write_bytes(old := joint_cubin(names.split(), arch, *flags))
    listing = cli("dis", "a.cubin").out
    for name in names.split():
        own = re.findall(rf"^\.function \S*in_{name}.*?(?=^\.function|\Z)", listing, re.M | re.S)
        assert (SIGNS | signs)[name] in "".join(own), name
    assert f".target {arch}\n" in listing
    Path("a.sass").write_text(listing)
    cli("asm", "a.sass", "--into", "a.cubin", "-o", "b.cubin")
    assert Path("b.cubin").read_bytes() == old

    entries = cli("patch", "a.cubin", "--passes", "none", "--json").json["functions"]
    assert {entry["status"] for entry in entries} == {"unchanged"}

    new, places, refusals = with_nops(old, seed=1)
    assert refusals == []
    assert new != old
    assert list(stale_pointers(old, new, places)) == []


@pytest.mark.parametrize("arch", ["sm_75", "sm_90a"])
def test_a_cubin_of_cuda_12_moves_too(arch):
    old = compile_with_cuda12((ROOT / "tools/kernels/calls.cu").read_text(), arch, "-lineinfo")
    assert (old[8], load_module(old).functions[0].target.name) == (7, arch)
    new, places, refusals = with_nops(old, seed=1)
    assert (refusals, list(stale_pointers(old, new, places))) == ([], [])


EDITOR = "binary.cubin_edit._Editor"
# A step to leave out, what stands in for it, and a kernel that needs it.
FORGOTTEN = {
    "binary.code_tables.moved_bank": (lambda f, *_: f.constants[2], "switch_table", [DENSE]),
    "binary.attributes.moved_attributes": (lambda old, *_: old, "offset_attributes", []),
    "listing.relink.pointer_moves": (lambda *_: {0: 0}, "function_pointers", []),
    f"{EDITOR}._follow_lines": (lambda *_: None, "line_tables", ["-lineinfo"]),
    "binary.model.Edit.returns": (lambda *given: [given[-1]], "function_pointers", ["-rdc=true"]),
    f"{EDITOR}._follow_frames": (lambda *_: None, "divide_subroutine", []),
}


@pytest.mark.parametrize("forgotten", FORGOTTEN)
def test_the_check_notices_what_is_left_behind(forgotten):
    instead, name, flags = FORGOTTEN[forgotten]
    old = kernel_cubin(name, "sm_86", *flags)
    with mock.patch(f"sassopt.{forgotten}", instead):
        new, places, _ = with_nops(old, seed=1)
    assert any(stale_pointers(old, new, places))


def with_one_nop(cli, cubin, *flags, status=0):
    Path("a.cubin").write_bytes(cubin)
    Path("a.sass").write_text(re.sub(r"(/\*0000\*/.*\n)", r"\1NOP\n", cli("dis", "a.cubin").out))
    return cli("asm", "a.sass", "--into", "a.cubin", "-o", "b.cubin", *flags, status=status)


@pytest.mark.parametrize(
    ("name", "arch", "flags", "cause"),
    [
        ("function_pointers", "sm_90", ["-DESCAPE"], "pointers cannot all be found"),
        ("function_pointers", "sm_75", ["-DMIXED"], "pointers cannot all be found"),
        ("line_tables", "sm_90", ["-G"], "full debug information"),
        ("function_pointers", "sm_120", ["-rdc=true"], "linker rebuilds"),
    ],
)
def test_what_cannot_follow_keeps_its_layout(cli, name, arch, flags, cause):
    assert (
        cause
        in with_one_nop(cli, kernel_cubin(name, arch, *flags), "--drop-capsules", status=2).err
    )
    assert not Path("b.cubin").exists()


def test_an_unknown_attribute_keeps_the_layout(cli):
    cubin = kernel_cubin("nan_immediates", "sm_90")
    at = cubin.index(b"\x04\x1c", Elf(cubin).named[".nv.info.tag_invalid"].header.offset)
    damaged = cubin[:at] + b"\x04\xee" + cubin[at + 2 :]
    assert "attribute 0xee may hold code offsets" in with_one_nop(cli, damaged, status=2).err


def test_from_sm_100_moving_is_opt_in_and_drops_the_capsules(cli):
    old = kernel_cubin("nan_immediates", "sm_120")
    assert "--drop-capsules" in with_one_nop(cli, old, status=2).err
    with_one_nop(cli, old, "--drop-capsules")
    new = Path("b.cubin").read_bytes()
    assert ["merc" in output_of("cuobjdump", cubin, "-elf") for cubin in (old, new)] == [
        True,
        False,
    ]
    assert cuobjdump_text(new)["tag_invalid"][1] == "NOP"


def test_numeric_targets_follow_their_instructions(cli):
    Path("a.cubin").write_bytes(kernel_cubin("switch_table", "sm_75", DENSE))
    labelled = re.sub(r"(/\*0000\*/.*\n)", r"\1NOP\n", cli("dis", "a.cubin").out)
    results = []
    for listing in (labelled, re.sub(r"\.L_(\w+) ;", r"0x\1 ;", labelled)):
        Path("a.sass").write_text(listing)
        cli("asm", "a.sass", "--into", "a.cubin", "-o", "b.cubin")
        results.append(load_module(Path("b.cubin").read_bytes()).functions[0].code)
    assert results[0] == results[1]


def test_debug_code_is_read_whole(cli):
    Path("a.cubin").write_bytes(old := kernel_cubin("divide_subroutine", "sm_86", "-G"))
    Path("a.sass").write_text(listing := cli("dis", "a.cubin").out)
    cli("asm", "a.sass", "--into", "a.cubin", "-o", "b.cubin")
    assert (".word" in listing, Path("b.cubin").read_bytes()) == (False, old)


def test_long_names_stay_whole_and_apart(cli):
    Path("a.cubin").write_bytes(cubin := kernel_cubin("long_names", "sm_75"))
    names = re.findall(r"Function : (\S+)", cli("dis", "a.cubin", "--plain").out)
    assert (names, len(names)) == (list(cuobjdump_text(cubin)), 3)
    assert min(map(len, names)) > 300
    assert cli("check", "a.cubin", "--kernel", names[1], "--json").json["functions"] == 1
    assert cli("check", "a.cubin", "--kernel", "mirror_tile", "--json").json["functions"] == 3
