"""A second toy128 decoder, written from docs/internals/toy128.md alone.

It shares nothing with sassopt, so where the two agree the manual says enough.
"""

import io
import math
import re
import struct
import zlib
from typing import NamedTuple

RZ, PT = 255, 7


def read_container(data: bytes) -> list[dict]:
    """The functions of a file. Each parameter is a (name, offset, size)."""
    body = io.BytesIO(data[20:])
    if data[:20] != struct.pack("<8sIII", b"TOY128", 1, len(data[20:]), zlib.crc32(data[20:])):
        raise ValueError("the header is not that of this toy128 body")

    def number(size):
        return int.from_bytes(body.read(size), "little")

    def name():
        return body.read(number(1)).decode("ascii")

    return [
        {
            "name": name(),
            "registers": number(1),
            "parameters": [(name(), number(2), number(1)) for _ in range(number(1))],
            "constants": body.read(number(4)),
            "code": body.read(number(4)),
        }
        for _ in range(number(2))
    ]


class Modifier(NamedTuple):
    bits: str
    names: str  # By value: "-" prints nothing, and "?" has no name.


class Form(NamedTuple):
    mnemonic: str
    operands: str = ""
    layouts: str = ""
    ones: str = ""
    signs: str = ""  # The sources that take sign flags.
    immediate: str = "unsigned"


MODIFIERS = {
    "signed": Modifier("73", "U32 -"),
    "f2i_signed": Modifier("72", "U32 -"),
    "i2f_signed": Modifier("74", "U32 -"),
    "compare": Modifier("76-78", "F LT EQ LE GT NE GE T"),
    "float_compare": Modifier("76-79", "F LT EQ LE GT NE GE NUM NAN LTU EQU LEU GTU NEU GEU T"),
    "combine": Modifier("74-75", "AND OR XOR"),
    "flush": Modifier("80", "- FTZ"),
    "round": Modifier("78-79", "- RM RP RZ"),
    "f2i_round": Modifier("78-79", "- FLOOR CEIL TRUNC"),
    "sat": Modifier("77", "- SAT"),
    "scale": Modifier("84-86", "? D8 D4 D2 - M2 M4 M8"),
    "function": Modifier("74-77", "COS SIN EX2 LG2 RCP RSQ ? ? SQRT TANH"),
    "load_size": Modifier("73-75", "U8 S8 U16 S16 - 64 128 U.128"),
    "store_size": Modifier("73-75", "U8 S8 U16 S16 - 64 128"),
    "evict": Modifier("84-86", "EF - EL LU EU NA"),
    "order": Modifier("77-80", "? ? ? CONSTANT.SYS ? ? ? SYS"),
    "mode": Modifier("72-73", "ALL ANY EQ"),
}

FORMS = {
    0x002: Form("MOV", "d b", "145", "72-75"),
    0x007: Form("SEL", "d a b p", "145"),
    0x010: Form("IADD3", "d [pd] a b c", "145", "77-80 84-90", "abc", "signed"),
    0x024: Form("IMAD{signed}", "d a b c", "12345", "81-83 87-90", "c", "signed"),
    0x025: Form("IMAD.WIDE{signed}", "d [pd] a b c", "1345", "87-90", "", "signed"),
    0x012: Form("LOP3.LUT", "[pd] d a b c table p", "145"),
    0x00C: Form("ISETP{compare}{signed}{combine}", "pd pe a b p", "145", "68-70", "", "signed"),
    0x017: Form("IMNMX{signed}", "d a b p", "145", "", "", "signed"),
    0x021: Form("FADD{flush}{round}{sat}", "d a b", "123", "", "ab", "float"),
    0x020: Form("FMUL{flush}{scale}{round}{sat}", "d a b", "145", "", "ab", "float"),
    0x023: Form("FFMA{flush}{round}{sat}", "d a b c", "12345", "", "abc", "float"),
    0x009: Form("FMNMX{flush}", "d a b p", "145", "", "ab", "float"),
    0x00B: Form("FSETP{float_compare}{flush}{combine}", "pd pe a b p", "145", "", "ab", "float"),
    0x108: Form("MUFU{function}", "d b", "145", "", "b", "float"),
    0x105: Form("F2I{flush}{f2i_signed}{f2i_round}.NTZ", "d b", "15", "76 77 85", "b", "float"),
    0x106: Form("I2F{i2f_signed}{round}", "d b", "15", "76 85"),
    0x381: Form("LDG.E{evict}{load_size}{order}", "d address", ones="72 81-83"),
    0x386: Form("STG.E{evict}{store_size}.SYS", "address data", ones="72 77-79"),
    0xB60: Form("TEX.SCR.LL", "e d xy lod bank index 2D [mask]", ones="60 61 81-84 87 88"),
    0x919: Form("S2R", "d special"),
    0x806: Form("VOTE{mode}", "[d] pd p"),
    0x947: Form("BRA", "[p] far_target"),
    0x945: Form("BSSY", "barrier near_target", ones="87-89"),
    0x941: Form("BSYNC", "barrier", ones="87-89"),
    0x94D: Form("EXIT", ones="87-89"),
    0x918: Form("NOP"),
}

SPECIALS = {
    0: "SR_LANEID",
    33: "SR_TID.X",
    34: "SR_TID.Y",
    35: "SR_TID.Z",
    37: "SR_CTAID.X",
    38: "SR_CTAID.Y",
    39: "SR_CTAID.Z",
    57: "SR_LTMASK",
}
MASKS = (1, 2, 3, 4, 7, 8, 11, 15)
REUSE_BITS = {"a": "122", "b": "123", "c": "124"}
SIGN_BITS = {"24-31": ("72", "73"), "32-39": ("63", "62"), "64-71": ("75", "74")}


class Unknown(Exception):
    """The manual gives the word no meaning."""


def require(condition) -> None:
    if not condition:
        raise Unknown


def signed(value: int, width: int) -> int:
    return value - (value >> (width - 1) << width)


def float_text(bits: int) -> str:
    (value,) = struct.unpack("<f", bits.to_bytes(4, "little"))
    if math.isnan(value):
        return hex(bits)
    text = f"{value:.20e}" if abs(value) >= 1e9 else f"{value:.20g}"
    return {"-0": "-0.0", "inf": "+INF", "-inf": "-INF"}.get(text, text)


class Reader:
    """Decodes one word. It crosses off each field that it takes, so stray bits are left over."""

    def __init__(self, word: int, address: int):
        self.word = self.left = word
        self.next_address = address + 16
        self.reads, self.writes = set(), set()
        self.form, self.layout = self.find_form()
        for bits in self.form.ones.split():
            require(self.take(bits, is_signed=True) == -1)
        self.control = self.control_text()
        self.mnemonic = re.sub(r"{(\w+)}", self.modifier, self.form.mnemonic)
        self.text = self.instruction_text()
        require(self.left == 0)

    def take(self, bits: str, is_signed: bool = False) -> int:
        first, _, last = bits.partition("-")
        low = int(first)
        width = int(last or first) - low + 1
        mask = (1 << width) - 1
        self.left &= ~(mask << low)
        value = self.word >> low & mask
        return signed(value, width) if is_signed else value

    def find_form(self) -> tuple[Form, int]:
        form = FORMS.get(self.take("0-11"))
        if form and not form.layouts:
            return form, 0
        form, layout = FORMS.get(self.take("0-8")), self.take("9-11")
        require(form and str(layout) in form.layouts)
        return form, layout

    def control_text(self) -> str:
        stall, waits = self.take("105-108"), self.take("116-121")
        yields = "-" if self.take("109") else "Y"
        write, read = ("0123456-"[self.take(bits)] for bits in ("110-112", "113-115"))
        boards = "".join(str(n) if waits >> n & 1 else "-" for n in range(6))
        return f"[B{boards}:R{read}:W{write}:{yields}:S{stall:02}]"

    def modifier(self, match: re.Match) -> str:
        bits, names = MODIFIERS[match[1]]
        name = dict(enumerate(names.split())).get(self.take(bits), "?")
        require(name != "?")
        return "" if name == "-" else f".{name}"

    def instruction_text(self) -> str:
        guard = self.source_predicate("12-14", "15")
        operands = []
        for name in self.form.operands.split():
            text = self.operand(name.strip("[]"))
            if not (name.startswith("[") and text in ("PT", "RZ", "-")):
                operands.append(text)
        mnemonic = self.mnemonic
        if self.form.mnemonic == "IMAD{signed}":
            mnemonic = mnemonic.replace("IMAD", "IMAD" + imad_alias(*operands[1:]))
        prefix = "" if guard == "PT" else f"@{guard} "
        return f"{prefix}{mnemonic} {', '.join(operands)}".rstrip()

    def operand(self, name: str) -> str:
        match name:
            case "d":
                return self.register("16-23", self.writes, self.width(name))
            case "e":
                return self.register("64-71", self.writes, self.width(name))
            case "a" | "b" | "c":
                return self.source(name)
            case "data":
                return self.register("32-39", self.reads, self.width(name))
            case "xy" | "lod":
                bits = "24-31" if name == "xy" else "32-39"
                require(self.take(bits) != RZ)
                return self.register(bits, self.reads, self.width(name))
            case "pd" | "pe":
                return self.predicate("81-83" if name == "pd" else "84-86", self.writes)
            case "p":
                return self.source_predicate("87-89", "90")
            case "address":
                return self.address()
            case "table":
                return hex(self.take("72-79"))
            case "bank":
                return hex(self.take("54-58"))
            case "index":
                return hex(self.take("40-53"))
            case "mask":
                mask = self.take("72-75")
                require(mask in MASKS)
                return "-" if mask == 15 else hex(mask)
            case "special":
                require(self.take("72-79") in SPECIALS)
                return SPECIALS[self.take("72-79")]
            case "barrier":
                return f"B{self.take('16-19')}"
            case "far_target" | "near_target":
                steps = self.take("34-81" if name == "far_target" else "34-63", is_signed=True)
                return hex(self.next_address + 4 * steps)
        return name

    def width(self, name: str) -> int:
        """How many registers an operand covers."""
        parts = self.mnemonic.split(".")
        if "TEX" in parts:
            channels = self.take("72-75").bit_count()
            return {"d": min(channels, 2), "e": max(channels - 2, 0), "xy": 2, "lod": 1}[name]
        if "WIDE" in parts:
            return 2 if name in ("d", "c") else 1
        return 4 if "128" in parts else 2 if "64" in parts else 1

    def register(self, bits: str, accesses: set, width: int) -> str:
        number = self.take(bits)
        if number == RZ:
            return "RZ"
        require(width and number % width == 0 and number + width <= RZ)
        accesses.update(f"R{number + n}" for n in range(width))
        return f"R{number}"

    def predicate(self, bits: str, accesses: set) -> str:
        number = self.take(bits)
        if number == PT:
            return "PT"
        accesses.add(f"P{number}")
        return f"P{number}"

    def source_predicate(self, bits: str, not_bit: str) -> str:
        return "!" * self.take(not_bit) + self.predicate(bits, self.reads)

    def source(self, name: str) -> str:
        place = self.place(name)
        if place == "32-39" and self.layout in (2, 4):
            return self.immediate()
        if place == "32-39" and self.layout in (3, 5):
            return self.with_signs(name, self.constant())
        text = self.register(place, self.reads, self.width(name))
        return self.with_signs(name, text) + self.reuse(name)

    def place(self, name: str) -> str:
        """The bits that hold a source when it is a register."""
        if name == "a":
            return "24-31"
        swapped = self.layout in (2, 3) and "c" in self.form.operands.split()
        return "32-39" if name == ("c" if swapped else "b") else "64-71"

    def with_signs(self, name: str, text: str) -> str:
        if name not in self.form.signs:
            return text
        negate, absolute = SIGN_BITS[self.place(name)]
        if self.form.immediate == "float" and self.take(absolute):
            text = f"|{text}|"
        return "-" * self.take(negate) + text

    def reuse(self, name: str) -> str:
        if self.take("0-8") >= 0x100:
            return ""
        if name == "b" and self.mnemonic.startswith("FADD"):
            name = "c"
        return ".reuse" * self.take(REUSE_BITS[name])

    def immediate(self) -> str:
        if self.form.immediate == "float":
            return float_text(self.take("32-63"))
        return hex(self.take("32-63", is_signed=self.form.immediate == "signed"))

    def constant(self) -> str:
        return f"c[{self.take('54-58'):#x}][{4 * self.take('40-53', is_signed=True):#x}]"

    def address(self) -> str:
        base = self.register("24-31", self.reads, 2)
        offset = self.take("40-63", is_signed=base != "RZ")
        if not offset:
            return f"[{base}]"
        return f"[{offset:#x}]" if base == "RZ" else f"[{base}+{offset:#x}]"


def imad_alias(*sources: str) -> str:
    a, b, c = (text.removesuffix(".reuse").replace("-RZ", "RZ") for text in sources)
    if a == "RZ" or b in ("RZ", "0x0") or (b, c) == ("0x1", "RZ"):
        return ".MOV"
    if b == "0x1":
        return ".IADD"
    if c == "RZ" and b in [hex(1 << n) for n in range(31) if n != 16]:
        return ".SHL"
    return ""


def decode(word: int, address: int) -> tuple[str, str] | None:
    """The texts of the control word and the instruction, or None for an unknown word."""
    try:
        reader = Reader(word, address)
    except Unknown:
        return None
    return reader.control, reader.text


def reads_and_writes(word: int) -> tuple[set[str], set[str]]:
    """The registers and predicates that a known word reads, and those that it writes."""
    reader = Reader(word, 0)
    return reader.reads, reader.writes
