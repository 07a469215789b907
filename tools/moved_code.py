"""Adds NOPs all over a cubin, and checks that every pointer still names the same instruction.

NVIDIA's tools accept stale offsets in silence. So this reads their dumps of both files, and looks
at what each offset names.
"""

import random
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from sassopt.binary.load import load_module
from sassopt.binary.sections import Elf
from sassopt.errors import InputError
from sassopt.listing.assemble import assemble_into
from sassopt.listing.read import listing_in
from sassopt.listing.write import listing_lines
from tools.nvidia import cuobjdump_text, output_of

NewAddresses = dict[str, dict[int, int]]  # of each old instruction, by function
_NAMES_CODE = r"BRA|BSSY|CALL\.REL|WARPSYNC\.COLLECTIVE|LEPC"
# The words in an entry of each list of offsets. The first is the offset.
_ENTRY_WORDS = {
    "INDIRECT_BRANCH_TARGETS": 1,
    "UNUSED_LOAD_BYTE_OFFSET": 2,
    "ATOM16_EMUL_INSTR_REG_MAP": 1,  # its registers are printed in decimal
}


def with_nops(cubin: bytes, seed: int, share: float = 0.3) -> tuple[bytes, NewAddresses, list[str]]:
    """The new cubin, where its instructions went, and why each other function was refused."""
    rng, module = random.Random(seed), load_module(cubin)
    pairs, places, refusals = [], {}, []
    for function in module.functions:
        lines, new = _scattered(listing_lines(function), rng, share)
        (listed,) = listing_in("\n".join(lines), Path("a.sass"))
        pairs.append((listed, function))
        places[function.name] = new
    try:
        return assemble_into(pairs, module, drop_capsules=True), places, refusals
    except InputError:
        for pair in list(pairs):
            try:
                assemble_into([pair], module, drop_capsules=True)
            except InputError as error:
                refusals.append(str(error).split(": ", 1)[1])
                pairs.remove(pair)
                del places[pair[1].name]
    return assemble_into(pairs, module, drop_capsules=True) if pairs else cubin, places, refusals


def _scattered(
    lines: list[str], rng: random.Random, share: float
) -> tuple[list[str], dict[int, int]]:
    result, new, count = [], {}, 0
    last = max(index for index, line in enumerate(lines) if "/*" in line and " NOP ;" not in line)
    for index, line in enumerate(lines):
        result.append(line)
        if address := re.search(r"/\*(\w+)\*/", line):
            new[int(address[1], 16)] = 16 * count
            # Some libraries return to a fixed distance behind a LEPC.
            added = index < last and "LEPC" not in line and rng.random() < share
            result += ["NOP"] * added
            count += 1 + added
    return result, new


def stale_pointers(old: bytes, new: bytes, places: NewAddresses) -> Iterator[str]:
    old_code, new_code = cuobjdump_text(old), cuobjdump_text(new)
    old_dump, new_dump = (output_of("cuobjdump", cubin, "-elf") for cubin in (old, new))
    old_file, new_file = Elf(old), Elf(new)
    subroutines = {function.name: function.subroutines for function in load_module(old).functions}
    for name, code in old_code.items():
        place = places.get(name) or {at: at for at in range(0, 16 * len(code), 16)}
        old_info, new_info = _attributes_of(old_dump, name), _attributes_of(new_dump, name)
        checks = {
            "instruction": _instructions(code, new_code[name], place, subroutines[name]),
            "attribute": _attributes(old_info, new_info, place),
            "table": _tables(old_file, new_file, name, old_info, place),
        }
        yield from (f"{name}: {kind}: {line}" for kind, lines in checks.items() for line in lines)
    yield from _sizes(new_dump, new_code, old_dump, old_code)
    old_notes, new_notes = _annotated_code(old), _annotated_code(new)
    for name in old_code:
        if old_notes[name] != new_notes[name]:
            yield f"{name}: symbols, relocations or lines differ"


def _lands(old: int, new: int, place: dict[int, int]) -> bool:
    """Whether an address names the same instruction, or a NOP that was added just before it."""
    return old in place and place.get(old - 16, -16) < new <= place[old]


def _instructions(
    old: list[str], new: list[str], place: dict[int, int], subroutines: tuple[int, ...]
) -> Iterator[str]:
    pointers = subroutines if any(re.search(r"CALL.REL\S* U?R", text) for text in old) else ()
    returns = {16 * (i + 1) for i, text in enumerate(old) if "CALL" in text}
    lepcs = {16 * i for i, text in enumerate(old) if re.fullmatch(r"LEPC R\d+", text)}
    last = max(index for index, text in enumerate(old) if text != "NOP")
    for at, before in zip(range(0, 16 * last + 1, 16), old, strict=False):
        after = new[place[at] // 16]
        (shape, was), (new_shape, now) = _split_number(before), _split_number(after)
        is_indirect = re.search(r"CALL\S* U?R", shape)
        is_target = re.search(_NAMES_CODE, shape) and was is not None and not is_indirect
        is_pointer = was in pointers and re.search(r"\bU?MOV U?R\d+, $", shape)
        if shape != new_shape:
            right = False
        elif "BRX" in shape:
            right = now == -place[at] - 16
        elif is_target or is_pointer:
            right = _lands(was, now, place)
        elif re.search(r"\bMOV R\d+, $", shape) and was in returns | lepcs:
            # An ordinary constant may equal an address, so the calls are checked below.
            right = now == was or _lands(was, now, place)
        else:
            right = now == was
        if not right:
            yield f"{at:#x}: {before} became {after}"
    for back in returns:
        if _has_move(old, back) and not _has_move(new, place[back - 16] + 16):
            yield f"the call at {back - 16:#x} has lost its return address"


def _has_move(code: list[str], back: int) -> bool:
    return any(re.search(rf"MOV R\d+, {back:#x}$", text) for text in code[: back // 16])


def _split_number(text: str) -> tuple[str, int | None]:
    number = re.search(r"(?<= )-?0x\w+$", text)
    return (text[: number.start()], int(number[0], 16)) if number else (text, None)


def _attributes_of(dump: str, name: str) -> dict[str, list[int]]:
    """The hexadecimal numbers of each attribute of a function."""
    start = dump.find(f"\n.nv.info.{name}\n")
    text = dump[start : dump.find("\n.", start + 1)] if start >= 0 else ""
    found: dict[str, list[int]] = {}
    for key, body in re.findall(r"Attribute:\s+EIATTR_(\w+)\s+Format:\s+\w+([^<]*)", text):
        found.setdefault(key, []).extend(int(n, 16) for n in re.findall(r"0x\w+", body))
    return found


def _attributes(old: dict, new: dict, place: dict[int, int]) -> Iterator[str]:
    for key, before in old.items():
        after = new.get(key, [])
        words = _ENTRY_WORDS.get(key, 1 if key.endswith("OFFSETS") else None)
        if key in ("MBARRIER_INSTR_OFFSETS", "INSTR_REG_MAP", "ANNOTATIONS"):  # printed as prose
            right = all(a in (b, place.get(b)) for b, a in zip(before, after, strict=True))
            # That would pass a stale list, so if the first offset moved, its start must differ.
            if before and place.get(before[0], before[0]) != before[0]:
                right &= before[:2] != after[:2]
        elif words:
            right = len(before) == len(after) and all(
                a == (b if index % words else place.get(b))
                for index, (b, a) in enumerate(zip(before, after, strict=True))
            )
        else:
            right = before == after
        if not right:
            yield f"{key}: {before[:8]} became {after[:8]}"


def _tables(
    old: Elf, new: Elf, name: str, attributes: dict, place: dict[int, int]
) -> Iterator[str]:
    """Every word of bank 2 that equals the target of a switch is taken for an entry."""
    if f".nv.constant2.{name}" not in old.named:
        return
    targets = set(attributes.get("INDIRECT_BRANCH_TARGETS", ()))
    banks = (
        struct.iter_unpack("<I", file.named[f".nv.constant2.{name}"].data) for file in (old, new)
    )
    for (before,), (after,) in zip(*banks, strict=True):
        if after != place.get(before) and (before in targets or after != before):
            yield f"{before:#x} became {after:#x}"


def _annotated_code(cubin: bytes) -> dict[str, list[str]]:
    """nvdisasm's listing, with its symbols, relocations and lines, but no numbers or NOPs."""
    parts = re.split(
        r"^\.text\.(\S+):", output_of("nvdisasm", cubin, "-c", "-gi"), flags=re.MULTILINE
    )
    return {
        name: list(_annotations(body)) for name, body in zip(parts[1::2], parts[2::2], strict=True)
    }


def _annotations(body: str) -> Iterator[str]:
    labels, count = {}, 0  # each is named for the instructions before it, NOPs aside
    for line in body.splitlines():
        count += ";" in line and not re.search(r" NOP ?;", line)
        labels |= dict.fromkeys(re.findall(r"^(\.L_x_\d+):", line), f"L{count}")
    body = re.sub(r"\.L_x_\d+(:?)", lambda m: "" if m[1] else labels.get(m[0], ""), body)
    source, previous = [], ""
    for line in body.splitlines():
        line = " ".join(re.sub(r"/\*\w+\*/|-?0x\w+", "", line).split())
        if line.startswith("//##"):
            source = [*source, line] if previous.startswith("//##") else [line]
        elif line not in ("NOP;", "NOP ;", ""):
            yield f"{line} {source}" if ";" in line else line
        previous = line


def _sizes(new_dump: str, new_code: dict, old_dump: str, old_code: dict) -> Iterator[str]:
    """Where the frame entries covered all code, they still do."""

    def uncovered(dump: str, code: dict) -> int:
        frames = sum(int(size, 16) for size in re.findall(r"address_range:\s+(\w+)", dump))
        return 16 * sum(map(len, code.values())) - frames

    if uncovered(new_dump, new_code) and not uncovered(old_dump, old_code):
        yield "the frame table does not cover the code"
