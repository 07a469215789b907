"""The forms that run although they are not modelled, and just how much of each is understood.

A table entry inherits its `operation` from a narrower one, so that says nothing here. A form runs
only if it is listed by name, and then only with the listed operands and modifiers: any other
operand must be at its default, and any other modifier absent.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from sassopt.errors import Unsupported
from sassopt.isa.forms import Form
from sassopt.isa.instruction import Instruction


class Meaning(NamedTuple):
    operation: str
    operands: Collection[str]
    modifiers: Mapping[str, Collection[str] | None]  # None allows every name


MEANINGS: dict[str, Meaning] = {}


def _give(entries: str, operation: str, operands: str = "", **modifiers: str | None) -> None:
    """Names are separated by spaces, and `-` is the absence of a modifier."""
    allowed = {
        key: None if names is None else [name.strip("-") for name in names.split()]
        for key, names in modifiers.items()
    }
    meaning = Meaning(operation, ["guard", *operands.split()], allowed)
    MEANINGS.update(dict.fromkeys(entries.split(), meaning))


def _addressed(mnemonics: str) -> str:
    ways = ("UNIFORM", "INDEXED", "UNINDEXED", "DESCRIBED", "PLAIN")
    names = map("_".join, product(mnemonics.split(), ways))
    return " ".join(name for name in names if not name.endswith("FLOAT_UNINDEXED"))  # none such


_ROUND = "- RM RP RZ"
_INTEGRAL = "- FLOOR CEIL TRUNC"
_COMBINE = "AND OR XOR"
_COMPARE = "LT EQ LE GT NE GE"
_SIGNED = "- U32"
_BARRIERS = " ".join(f"B{number}" for number in range(16))
_SIZES = "U8 S8 U16 S16 - 64 128 U.128"
_SCALES = "- X4 X8 X16"
_ADDRESS = "base uniform descriptor offset"
# Every access takes effect at once, so no hint and no order changes a value.
_HINTS = {"extended": "E", "evict": None, "prefetch": None, "order": None, "private": None}
_ATOMICS = "ADD MIN MAX INC DEC AND OR XOR EXCH"
_ATOMIC_TYPES = "- S32 64 S64 F32.FTZ.RN F64.RN"
_SPECIALS = (
    "SR_LANEID SR_TID.X SR_TID.Y SR_TID.Z SR_CTAID.X SR_CTAID.Y SR_CTAID.Z SR_LMEMHIOFF SR_SWINHI "
    "SR_EQMASK SR_LTMASK SR_LEMASK SR_GTMASK SR_GEMASK"
)

# Integers
_give("IMAD_WIDE_X UIMAD_WIDE_X", "IMAD_WIDE_X", "d pd a b c p", signed=_SIGNED)
_give("IADD3_X_CARRY2", "IADD3_X", "d pd pe a b c p q")
_give("IABS_IMMEDIATE", "IABS", "d b")
_give("PLOP3_UNIFORM UPLOP3", "PLOP3", "pd pe p q r table table2")
_give(
    "UISETP UISETP_EX", "ISETP", "pd pe a b p low",
    compare=_COMPARE, signed=_SIGNED, combine=_COMBINE,
)  # fmt: skip
_give("POPC_NEGATED UPOPC", "POPC", "d b")
_give("BREV UBREV", "BREV", "d b")
_give("FLO UFLO", "FLO", "d b", signed="U32", shift="- SH")
_give("SGXT USGXT", "SGXT", "d a b", signed=_SIGNED)

# Double precision and 64-bit conversions
_give("DADD DADD_REGISTER", "DADD", "d a c", round=_ROUND)
_give("DMUL", "DMUL", "d a b", round=_ROUND)
_give("DFMA", "DFMA", "d a b c", round=_ROUND)
_give(
    "DSETP", "DSETP", "pd pe a c p",
    compare=f"{_COMPARE} NUM NAN LTU EQU LEU GTU NEU GEU", combine=_COMBINE,
)  # fmt: skip
_give("MUFU_64H", "MUFU_64H", "d b", estimate="RCP64H RSQ64H")
_give("FRND_F64", "FRND_64", "d b", round=_INTEGRAL)
_give("F2F_WIDE_FROM_F32", "F2F_WIDEN", "d b", types="F64.F32", flush="- FTZ")
_give("F2F_FROM_F64", "F2F_NARROW", "d b", types="F32.F64", round=_ROUND)
_give("F2I_WIDE_FROM_F32", "F2I_64", "d b", to="U64 S64", flush="- FTZ", round=_INTEGRAL)
_give("F2I_FROM_F64", "F2I_64", "d b", to="U32 - U64 S64", source="F64", round=_INTEGRAL)
_give("I2F_WIDE", "I2F_64", "d b", to="- F64", source="U16 S16 U32 - U64 S64", round=_ROUND)
_give("I2FP_CONSTANT", "I2F", "d b", signed="U32 S32", round="- RZ")

# Memory
_give(_addressed("LD LDG"), "load", f"d {_ADDRESS}", size=_SIZES, **_HINTS)
_give(_addressed("ST STG"), "store", f"data {_ADDRESS}", size=_SIZES, **_HINTS)
_give("LDS_UNIFORM_EARLY", "load", f"d {_ADDRESS}", size=_SIZES, scale=_SCALES, u="- U")
_give("STS_UNIFORM_EARLY", "store", f"data {_ADDRESS}", size=_SIZES, scale=_SCALES)
_give("LDL_UNIFORM", "load", f"d {_ADDRESS}", size=_SIZES, evict=None)
_give("STL_UNIFORM", "store", f"data {_ADDRESS}", size=_SIZES, evict=None)
_give(
    _addressed("ATOM ATOMG RED ATOM_FLOAT ATOMG_FLOAT RED_FLOAT"), "atomic",
    f"pd d data {_ADDRESS}", op=_ATOMICS, type=_ATOMIC_TYPES, **_HINTS,
)  # fmt: skip
_give(
    "ATOM_CAS ATOMG_CAS", "atomic", f"d data new {_ADDRESS}", swap="CAS", type="- 64", **_HINTS
)  # fmt: skip
_give(
    "ATOMS ATOMS_UNIFORM ATOMS_CAS", "atomic", f"d data new {_ADDRESS}",
    op=_ATOMICS, swap="CAS CAST.SPIN", type="- S32 64", scale=_SCALES,
)  # fmt: skip
_give("QSPC_PLAIN", "QSPC", "pd base offset", extended="E", window="G L S")
_give("MEMBAR", "NOP", order=None, scope=None)
_give("ERRBAR CGAERRBAR", "NOP")
_give("CCTL_ALL", "NOP", all="IVALL")

# Across lanes
_give("S2R_ANY", "S2R", "d", special=_SPECIALS)
_give("S2UR_ANY", "S2R", "d", special="SR_SWINHI")
_give("R2UR", "R2UR", "d a")
_give("VOTEU", "VOTE", "d pd p", mode="ALL ANY EQ")
_give(
    "SHFL_REGISTER_LANE SHFL_REGISTER_CLAMP SHFL_REGISTERS", "SHFL", "pd d a lane clamp",
    mode="IDX UP DOWN BFLY",
)  # fmt: skip
_give("REDUX", "REDUX", "d a", reduce="- OR XOR SUM MIN MAX", type="- S32")

# Control
_give("BRA_MODE", "BRA", "p target", mode="U")
_give("BRX", "BRX", "p pointer anchor")
_give("CALL_ABSOLUTE", "CALL_ABSOLUTE", "absolute", count="NOINC")
_give("CALL_ABSOLUTE_POINTER", "CALL_ABSOLUTE", "pointer", count="NOINC")
_give("CALL_POINTER", "CALL", "pointer target", count="NOINC")
_give("RET_ABSOLUTE", "RET_ABSOLUTE", "a", count="NODEC")
_give("BPT", "TRAP", "code")
_give("BREAK_IF", "BREAK", "p barrier")
_give("BMOV_READ", "BMOV_READ", "d", state=_BARRIERS, clear="- CLEAR")
_give("BMOV_WRITE", "BMOV_WRITE", "b", state=_BARRIERS)
_give("WARPSYNC WARPSYNC_IMMEDIATE WARPSYNC_ALL", "WARPSYNC", "mask")
_give("WARPSYNC_COLLECTIVE WARPSYNC_COLLECTIVE_ALL", "COLLECTIVE", "mask target")
_give("ENDCOLLECTIVE YIELD", "NOP")


def with_meaning(op: Instruction) -> Instruction:
    """The instruction, with an operation that covers all of it. Raises Unsupported if none does."""
    if op.form.timing:
        return op
    if not (meaning := MEANINGS.get(op.form.name)):
        raise Unsupported("the emulator does not know this instruction")
    for key, name in op.modifiers.items():
        allowed = meaning.modifiers.get(key, [""])
        if allowed is not None and name not in allowed:
            what = f"with .{name}" if name else f"without its `{key}` modifier"
            raise Unsupported(f"the emulator does not know this instruction {what}")
    for key, operand in op.operands.items():
        if key not in meaning.operands and operand != op.default(key):
            raise Unsupported(f"the emulator does not know this instruction with operand `{key}`")
    return replace(op, form=_form_with(op.form, meaning.operation))


@cache
def _form_with(form: Form, operation: str) -> Form:
    return replace(form, operation=operation)
