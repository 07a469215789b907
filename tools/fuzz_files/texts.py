"""Damages text token by token, and TOML and JSON value by value too."""

import json
import re
import tomllib
from collections.abc import Iterator
from random import Random
from typing import Any

_TOKEN = re.compile(r"\w+|\s+|.")
_NUMBERS = (0, 1, 2, 3, -1, 6, 7, 16, 99, 255, 256, 1025, 2**31, 2**32, 2**63 - 1, 2**63, -(2**63))
_VALUES = (*_NUMBERS, 0.5, 1e308, True, "", " ", ".", "..", "/", "*", "\0", "\ud800", "R4",
           "x" * 300, [], {}, [[]], [{}], [0], [1, 1, 1, 1], {"name": "x"})  # fmt: skip
_ODD = (*"[]{}()<>|-+!~@*#=:;,.%\"'\\\n\t\0\x0c\x85\u2028\u0663\xb2\u0130\u017f\u212a", "/*", "//",
        "nan", "inf", "1e999", "1979-05-27", "RZ", "PT", "UR4", ".reuse", ".64", "9" * 5000,
        "0x" + "f" * 5000)  # fmt: skip


def damaged_text(text: str, rng: Random) -> bytes:
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        text = rng.choice((_token, _token, _number, _number, _line))(text, rng)
    data = text.encode(rng.choice(("utf-8",) * 20 + ("utf-16", "utf-32-be")), "surrogatepass")
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.03 else data


def _token(text: str, rng: Random) -> str:
    tokens = _TOKEN.findall(text) or [""]
    at = rng.randrange(len(tokens))
    repeated = "".join(tokens[at : at + rng.randint(1, 4)])
    choices = "", rng.choice(tokens), rng.choice(_ODD), tokens[at] + rng.choice(_ODD)
    tokens[at] = rng.choice((*choices, *choices, repeated * (20_000 // (len(repeated) + 1))))
    return "".join(tokens)


def _number(text: str, rng: Random) -> str:
    if not (found := list(re.finditer(r"0x\w+|\d+", text))):
        return text
    old, new = rng.choice(found), rng.choice(_NUMBERS)
    return f"{text[: old.start()]}{hex(new) if 'x' in old[0] else new}{text[old.end() :]}"


def _line(text: str, rng: Random) -> str:
    """Drops, copies or moves one."""
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    line = lines.pop(at) if rng.random() < 0.6 else lines[at]
    if rng.random() < 0.7:
        lines.insert(rng.randint(0, len(lines)), line)
    return "\n".join(lines)


def damaged_toml(text: str, rng: Random) -> bytes:
    if rng.random() < 0.4:
        return damaged_text(text, rng)
    table = _damaged_tree(tomllib.loads(text), rng)
    return "\n".join(f"{json.dumps(key)} = {_toml(value)}" for key, value in table.items()).encode()


def damaged_json(text: str, rng: Random) -> bytes:
    if rng.random() < 0.3:
        return damaged_text(text, rng)
    return json.dumps(_damaged_tree(json.loads(text), rng)).encode()


def damaged_npy(data: bytes, rng: Random) -> bytes:
    """Of version 1, whose header is a Python literal."""
    end = data.index(b"\n") + 1
    kinds = "'<f4'", "'>u2'", "'|O'", "'|V0'", "'<U0'", "'|b1'", "'<c16'", "'<M8[s]'", "'2f4'", "[]"
    kind = rng.choice((*kinds, "[('a', '>f4'), ('b', '|O')]", "[('a', '>f4', (2, 0))]"))
    shape = tuple(rng.choices(_NUMBERS, k=rng.choice((0, 1, 2, 3, 99))))
    header = rng.choice(
        (
            damaged_text(data[10:end].decode(), rng)[:0xFFFF],
            re.sub(rb"'[<|]\w\d'", kind.encode(), data[10:end]),
            re.sub(rb"\(.*\)", repr(shape).encode(), data[10:end]),
            f"{{'descr': {kind}, 'fortran_order': True, 'shape': {shape}}}".encode(),
        )
    )
    version = rng.choice((1,) * 9 + (0, 2, 3, 4))
    return data[:6] + bytes([version, 0]) + len(header).to_bytes(2, "little") + header + data[end:]


def _damaged_tree(tree: Any, rng: Random) -> Any:
    places = list(_places(tree))
    holder, key = rng.choice(places)
    donor, other = rng.choice(places)
    old, moved = holder[key], json.loads(json.dumps(donor[other]))
    match rng.randrange(6):
        case 0:
            del holder[key]
        case 1:
            holder[key] = moved
        case 2 if isinstance(holder, dict):
            holder[str(other)] = holder.pop(key) if rng.random() < 0.5 else moved
        case 3 | 4 if type(old) is int:
            holder[key] = rng.choice((*_NUMBERS, old + 16, 2 * old))
        case _:
            holder[key] = rng.choice(_VALUES)
    return tree


def _places(tree: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _places(tree[key])


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{json.dumps(key)} = {_toml(own)}' for key, own in value.items())}}}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)
