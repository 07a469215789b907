"""Runs one lane-local instruction on arrays of any shape, given a way to read its sources."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature

import numpy as np

from sassopt.isa.forms import Form
from sassopt.isa.instruction import Instruction
from sassopt.semantics import (
    compares,
    conversions,
    doubles,
    floats,
    halves,
    integers,
    logic,
    packed,
)
from sassopt.semantics.floats import Array, select
from sassopt.semantics.sources import WIDE_ZERO, Reader, Sources, source

__all__ = ["EXACT", "OPERATIONS", "Reader", "evaluate", "source"]

# A function takes the sources that it names, the modifiers as `m`, and the `Sources` as `s`. A
# source that a form lacks is None. It returns `d`, `pd` and `pe`, as far as the form has and the
# instruction keeps them; a list is the words of one result.
Operation = Callable[..., Array | list[Array] | tuple[Array, ...]]
Getter = Callable[[Instruction, str, Reader], object]
_GETTERS: Mapping[str, Getter] = {
    "m": lambda instruction, name, read: instruction.modifiers,
    "s": lambda instruction, name, read: Sources(instruction, read),
}

# Every bit of these is sure, unless a single-precision NaN or a carry is involved.
EXACT: Mapping[str, Operation] = {
    "MOV": lambda b: b,
    "MOV_64": lambda b, value: value if b is None else b,
    "CS2R_ZERO": lambda: WIDE_ZERO,
    "SEL": lambda a, b, p: select(p, a, b),
    "SEL_64": lambda a, b, value, p: select(p, a, value if b is None else b),
    "IADD3": integers.add,
    "IADD3_X": integers.add,
    "IMAD": integers.multiply_add,
    "IMAD_X": integers.multiply_add,
    "IMAD_WIDE": integers.multiply_wide,
    "IMAD_WIDE_X": integers.multiply_wide,
    "IMAD_HI": integers.multiply_high,
    "LEA": integers.shift_add,
    "LEA_HI": integers.shift_add_high,
    "IABS": lambda b: abs(b.view(np.int32)),
    "ISETP": compares.of_integers,
    "IMNMX": compares.integer_extreme,
    "LOP3": logic.on_words,
    "PLOP3": logic.on_predicates,
    "SHF": logic.funnel_shift,
    "PRMT": logic.permute,
    "POPC": lambda b: np.bitwise_count(b),
    "BREV": logic.reverse_bits,
    "FLO": logic.leading_one,
    "BMSK": logic.bit_mask,
    "SGXT": logic.extend,
    "VIADD": packed.add,
    "VIMNMX": packed.min_or_max,
    "VIADDMNMX": packed.add_min_or_max,
    "VISET": packed.compare,
    "VABSDIFF": packed.word_distance,
    "VABSDIFF4": packed.byte_distances,
    "IDP": packed.dot_product,
    "I2IP": packed.narrow_pair,
    "FADD": floats.add,
    "FMUL": floats.multiply,
    "FFMA": floats.multiply_add,
    "FMNMX": compares.single_extreme,
    "FSEL": lambda a, b, p: select(p, a, b),
    "FSETP": compares.of_singles,
    "FSET": compares.as_single,
    "F2I": conversions.to_integer,
    "FRND": conversions.to_integral,
    "I2F": conversions.from_integer,
    "HFMA2_CONSTANT": halves.constants,
}
# These are estimates, or leave some bits open: a NaN's payload, or the rest of a register.
OPERATIONS: Mapping[str, Operation] = {
    **EXACT,
    "MOV_SPILL": lambda b: b,
    "P2R": logic.pack_predicates,
    "R2P": logic.unpack_predicates,
    "FMUL_ANY": floats.multiply,
    "FFMA_ANY": floats.multiply_add,
    "FCHK": floats.needs_slow_division,
    "MUFU": floats.function,
    "FADD2": halves.on_single_pairs(floats.add),
    "FMUL2": halves.on_single_pairs(floats.multiply),
    "FFMA2": halves.on_single_pairs(floats.multiply_add),
    "FHADD": halves.mixed_add,
    "FHFMA": halves.mixed_multiply_add,
    "HADD2": halves.add,
    "HADD2_F32": halves.add_as_single,
    "HMUL2": halves.multiply,
    "HFMA2": halves.multiply_add,
    "HMNMX2": halves.min_or_max,
    "HSET2": halves.compare_as_bits,
    "HSETP2": halves.compare,
    "MUFU_HALF": halves.function,
    "MUFU_PAIR": halves.function_of_pair,
    "DADD": doubles.add,
    "DMUL": doubles.multiply,
    "DFMA": doubles.multiply_add,
    "DSETP": compares.of_doubles,
    "MUFU_64H": doubles.estimate,
    "F2F": conversions.between_floats,
    "F2I_ANY": conversions.to_integer,
    "FRND_ANY": conversions.to_integral,
    "I2F_ANY": conversions.from_integer,
    "I2I": packed.narrow,
    "F2IP": conversions.to_bytes,
    "F2FP": conversions.pack_halves,
    "F2FP_TF32": conversions.to_tf32,
    "F2FP_NARROW": conversions.pack_narrow,
    "F2FP_UNPACK": conversions.unpack_narrow,
    "F2FP_UNPACK_E8": conversions.unpack_scales,
}


def evaluate(instruction: Instruction, read: Reader) -> dict[str, list[Array]]:
    """The words of each result that is kept, as if the guard held.

    The caller silences NumPy's floating-point warnings, with `np.errstate`.
    """
    function, parameters, results = _interface(instruction.form)
    returned = function(*[get(instruction, name, read) for get, name in parameters])
    values = returned if isinstance(returned, tuple) else [returned]
    found = {}
    for name, value in zip(results, values, strict=False):
        if count := len(instruction.locations(name)):
            found[name] = value if isinstance(value, list) else _words(value, count)
    return found


@cache
def _interface(form: Form) -> tuple[Operation, list[tuple[Getter, str]], list[str]]:
    """The function, how to get each of its arguments, and the names of its results."""
    function = OPERATIONS[form.operation]
    parameters = [(_GETTERS.get(name, source), name) for name in signature(function).parameters]
    results = sorted(name for name, field in form.fields.items() if field.writes)
    return function, parameters, results


def _words(value: Array, count: int) -> list[Array]:
    if count == 2:
        return [value.astype(np.uint32), (value >> 32).astype(np.uint32)]
    if value.itemsize == 4:
        return [value.view(np.uint32)]
    return [value if value.dtype == bool else value.astype(np.uint32)]
