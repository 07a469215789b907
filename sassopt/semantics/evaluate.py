"""Runs one lane-local instruction on arrays of any shape, given a way to read its sources."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature

import numpy as np

from sassopt.isa.forms import Form
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import PREDICATE_FILES, Register
from sassopt.semantics import doubles, floats, integers
from sassopt.semantics.floats import Array, Modifiers
from sassopt.semantics.integers import look_up, shifted_high, total

# The words of a source operand that is a register (other than RZ or PT) or a constant.
Reader = Callable[[str], list[Array]]
_COMBINE = {"AND": np.logical_and, "OR": np.logical_or, "XOR": np.logical_xor}


def _combined(m: Modifiers, result: Array, p: Array) -> tuple[Array, Array]:
    return _COMBINE[m["combine"]](result, p), _COMBINE[m["combine"]](~result, p)


def _logic(a: Array, b: Array, c: Array, table: Array, p: Array) -> tuple[Array, Array]:
    result = look_up(table, a, b, c)
    return (result != 0) | p, result


def _multiply_high(m: Modifiers, a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    result, carry = integers.multiply_wide(m, a, b, c)
    return result >> 32, carry


# A function takes the sources that it names, and the modifiers as `m`. It returns the results in
# the order of the syntax. A source that a form lacks is None.
OPERATIONS: Mapping[str, Callable[..., Array | tuple[Array, ...]]] = {
    "MOV": lambda b: b,
    "CS2R_ZERO": lambda: np.zeros(1, np.uint64),
    "SEL": lambda a, b, p: np.where(p, a, b),
    "IADD3": lambda a, b, c: total(a, b, c),
    "IADD3_X": lambda a, b, c, p, q: total(a, b, c, p, q),
    "VIADD": lambda a, b: a + b,
    "IMAD": lambda a, b, c: a * b + c,
    "IMAD_X": lambda a, b, c, p: a * b + c + p,
    "IMAD_WIDE": integers.multiply_wide,
    "IMAD_WIDE_X": integers.multiply_wide_carried,
    "IMAD_HI": _multiply_high,
    "LEA": lambda a, b, shift: total(a << shift, b),
    "LEA_HI": lambda a, b, c, shift, p: total(shifted_high(a, c, shift), b, 0 if p is None else p),
    "LOP3": _logic,
    "PLOP3": lambda p, q, r, table, table2: (look_up(table, p, q, r), look_up(table2, p, q, r)),
    "SHF": integers.funnel_shift,
    "PRMT": lambda a, b, c: integers.permute(a, b, c),
    "ISETP": lambda m, a, b, p, low: _combined(m, integers.compare(m, a, b, low), p),
    "IMNMX": integers.min_or_max,
    "VIADDMNMX": lambda m, a, b, c, p: integers.min_or_max(m, (a + b).astype(np.uint32), c, p),
    "IABS": lambda b: abs(b.astype(np.int32)),
    "IDP": integers.dot_product,
    "POPC": lambda b: np.bitwise_count(b),
    "BREV": integers.reverse_bits,
    "FLO": integers.leading_one,
    "SGXT": integers.extend,
    "FADD": floats.add,
    "FMUL": floats.multiply,
    "FFMA": floats.multiply_add,
    "FMNMX": floats.min_or_max,
    "FSEL": lambda a, b, p: np.where(p, a, b),
    "FSETP": lambda m, a, b, p: _combined(m, floats.compare(m, a, b), p),
    "FSET": lambda m, a, b, p: _combined(m, floats.compare(m, a, b), p)[0] * 0x3F800000,
    "FCHK": floats.needs_slow_division,
    "MUFU": floats.function,
    "F2I": floats.to_integer,
    "FRND": floats.to_integral,
    "I2F": floats.from_integer,
    "HFMA2_CONSTANT": floats.half_constants,
    "DADD": doubles.add,
    "DMUL": doubles.multiply,
    "DFMA": doubles.multiply_add,
    "DSETP": lambda m, a, c, p: _combined(m, doubles.compare(m, a, c), p),
    "MUFU_64H": doubles.estimate,
    "FRND_64": doubles.to_integral,
    "F2F_WIDEN": doubles.from_single,
    "F2F_NARROW": doubles.to_single,
    "F2I_64": doubles.to_integer,
    "I2F_64": doubles.from_integer,
}


def evaluate(instruction: Instruction, read: Reader) -> dict[str, list[Array]]:
    """The words of each result, as if the guard held."""
    form = instruction.form
    parameters, results = _interface(form)
    arguments = [
        instruction.modifiers if name == "m" else source(instruction, name, read)
        for name in parameters
    ]
    with np.errstate(all="ignore"):
        values = OPERATIONS[form.operation](*arguments)
    return {
        name: _words(instruction, name, value)
        for name, value in zip(
            results, values if isinstance(values, tuple) else [values], strict=False
        )
    }


@cache
def _interface(form: Form) -> tuple[list[str], list[str]]:
    parameters = list(signature(OPERATIONS[form.operation]).parameters)
    return parameters, [name for name, field in form.fields.items() if field.writes]


def source(instruction: Instruction, name: str, read: Reader) -> Array | None:
    """A source with its sign applied: booleans, 32-bit words, or 64-bit ones for a pair."""
    if name not in instruction.operands:
        return None
    operand, field = instruction.operands[name], instruction.form.fields[name]
    if isinstance(operand, int):
        high = field.style == "f64"  # the word holds a double's top half
        return np.array([operand << 32], np.uint64) if high else np.array([operand], np.uint32)
    if isinstance(operand, Register) and operand.is_null:
        null = np.ones(1, bool) if field.file in PREDICATE_FILES else np.zeros(1, np.uint32)
        words = [null] * instruction.width(name)
    else:
        words = read(name)
    value = words[0] if len(words) == 1 else words[1].astype(np.uint64) << 32 | words[0]
    sign = floats.SIGN if len(words) == 1 else doubles.SIGN
    if operand.absolute:
        value = value & ~sign
    if not operand.negate:
        return value
    if field.absolute:  # only floats have that flag
        return value ^ sign
    # Minus is "not, plus one" in more than 32 bits, so that -0 carries.
    return (~value).astype(np.int64) + 1 if field.sign == "-" else ~value


def _words(instruction: Instruction, name: str, value: Array) -> list[Array]:
    if instruction.form.fields[name].file in PREDICATE_FILES:
        return [value]
    high = [(value >> 32).astype(np.uint32)] if instruction.width(name) == 2 else []
    return [value.astype(np.uint32, copy=False), *high]
