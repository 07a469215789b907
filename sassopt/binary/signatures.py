"""The parts of a demangled name, such as `ns::blur<3>(float*, int)`. Each takes one pass."""

import re

_HIDDEN = "\0"
CAST = re.compile(r"\([\w: ]+\)(?=-?\d)")  # as in `blur<(Mode)2>`


def bare_name(text: str) -> str:
    """`ns::blur`. A bracket that is never closed takes all the rest."""
    return re.sub(f"[<>(){_HIDDEN}]", "", _outline(text)).strip()


def split_parameters(text: str) -> tuple[str, str]:
    """`ns::blur<3>` and `(float*, int)`; the second is empty if there is no such list."""
    head, bracket, _ = _outline(text).rpartition("(")
    return (text[: len(head)], text[len(head) :]) if bracket and text[-1] == ")" else (text, "")


def parameter_types(text: str) -> list[str]:
    listed, types = split_parameters(text)[1][1:-1], []
    for part in re.finditer("[^,]+", _outline(listed)):
        types.append(listed[part.start() : part.end()].strip())
    return types


def _outline(text: str) -> str:
    """Hides what lies within the outermost brackets, and keeps the length."""
    parts, depth = [], 0
    for part in re.split("([<>()])", text):
        depth -= depth > 0 and part in (">", ")")
        parts.append(_HIDDEN * len(part) if depth else part)
        depth += part in ("<", "(")
    return "".join(parts)
