"""Turns a running program's values into the entries of a launch file.

CuPy's arrays and PyTorch's tensors are known by their methods, so neither library is imported.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from sassopt.errors import InputError
from sassopt.inputs.arguments import MAX_NESTING
from sassopt.inputs.arrays import check_array_size, plain_array
from sassopt.inputs.files import about

Values = Mapping[str, object] | Sequence[object]
_OVERLAP_WORK: Any = 10_000  # NumPy's exact test can take exponential time


def entries_of(values: Values, prefix: str = "arg") -> list[dict[str, Any]]:
    """Each array is copied."""
    entries = []
    for name, value in _named(values, prefix).items():
        with about(name):
            entries.append({"name": name, **_entry(name, value)})
    return entries


def require_separate(values: Values) -> None:
    """Copies of arrays that overlap would not behave as the arrays do."""
    for (first, a), (second, b) in combinations(_arrays(values, "arg", 0), 2):
        if _overlap(a, b):
            raise InputError(
                f"{first} and {second} share memory, which a launch cannot describe; "
                "pass a copy if the kernel does not need them to"
            )


def _arrays(values: Values, prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    if depth > MAX_NESTING:
        raise InputError(f"structs are nested deeper than the limit of {MAX_NESTING}")
    for name, value in _named(values, prefix).items():
        if isinstance(value, Mapping | tuple):
            yield from _arrays(value, f"{name}.", depth + 1)
        else:
            with about(name):
                if _span(value):
                    yield name, value


def _overlap(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):  # columns may interleave
        return np.may_share_memory(a, b, max_work=_OVERLAP_WORK)
    first, second = _span(a), _span(b)
    return first.start < second.stop and second.start < first.stop


def _named(values: Values, prefix: str) -> Mapping[str, object]:
    if isinstance(values, Mapping):
        return values
    if not isinstance(values, list | tuple):
        raise InputError(f"values come in a list, a tuple or a dict, not {type(values).__name__}")
    return {f"{prefix}{number}": value for number, value in enumerate(values)}


def _entry(name: str, value: Any) -> dict[str, Any]:
    if value is None:
        return {"uint64": 0}
    if isinstance(value, bool | np.bool_):
        return {"uint8": int(value)}
    if isinstance(value, np.number):
        if value.dtype.kind not in "iuf" or value.itemsize > 8:
            raise InputError(f"a launch has no {value.dtype} scalars; pass the parts as a tuple")
        return {value.dtype.name: value.item()}
    if isinstance(value, int) and not -(1 << 31) <= value < 1 << 31:
        raise InputError(f"{value} is not a value of int32; give its type, as in np.int64({value})")
    if isinstance(value, int | float):
        return {"int32" if isinstance(value, int) else "float32": value}
    if isinstance(value, Mapping | tuple):
        return {"struct": entries_of(value, f"{name}.")}
    if isinstance(value, np.ndarray):
        return {"file": plain_array(value)}
    if _layout(value):
        return {"file": _as_in_memory(value)}
    raise InputError(f"a {type(value).__name__} is not a number, an array or a struct")


def _layout(value: Any) -> tuple[int, int, Sequence[int]] | None:
    """The address, the bytes of an element, and the strides in bytes."""
    if hasattr(value, "data_ptr") and hasattr(value, "stride"):
        if value.is_meta or value.is_nested or str(value.layout) != "torch.strided":
            raise InputError("a tensor must be dense, and hold data")
        size = value.element_size()
        return value.data_ptr(), size, [size * step for step in value.stride()]
    if hasattr(value, "get") and hasattr(value, "__cuda_array_interface__"):
        return value.data.ptr, value.itemsize, value.strides
    return None


def _span(value: Any) -> range:
    """The addresses of an array; none for anything else."""
    if isinstance(value, np.ndarray):
        return range(*byte_bounds(value)) if value.size else range(0)
    if not (layout := _layout(value)) or 0 in value.shape:
        return range(0)
    start, size, strides = layout
    last = sum((count - 1) * step for count, step in zip(value.shape, strides, strict=True))
    return range(start, start + last + size)


def _as_in_memory(value: Any) -> NDArray[Any]:
    """A kernel gets a view's address and follows its strides, so a view keeps its layout."""
    layout, size = _layout(value), len(_span(value))
    assert layout
    if min(strides := layout[2], default=0) < 0:
        raise InputError("its strides are negative")
    check_array_size(size)
    array = _tensor_values(value) if hasattr(value, "data_ptr") else np.asarray(value.get())
    memory = np.zeros(size // array.itemsize, array.dtype)
    view = as_strided(memory, array.shape, strides)
    view[...] = array
    return memory.reshape(array.shape) if view.flags.c_contiguous else memory


def _tensor_values(tensor: Any) -> NDArray[Any]:
    tensor = tensor.detach().resolve_conj().resolve_neg().cpu()
    try:
        return np.asarray(tensor.numpy())
    except TypeError:  # NumPy has no bfloat16 or float8, so these go by their bits
        integers = tensor.char() if tensor.element_size() == 1 else tensor.short()
        return np.asarray(tensor.view(integers.dtype).numpy())
