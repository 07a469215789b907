"""What the text formats share: TOML and JSON within bounds, keys and versions."""

import json
import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any

from sassopt.errors import InputError, suggestion

_MAX_DEPTH = 32
# A closing quote is optional, so that a string which lacks one is still scanned only once.
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|(?P<basic>"(?:\\[^\n]|[^"\\\n])*+"?)'''
    r"""|'''.*?(?:'{3,5}|\Z)|'[^'\n]*+'?|#[^\n]*""",
    re.DOTALL,
)
_BACKSLASH = re.compile(r'(\\[\\"]|\\u[0-9A-Fa-f]{4}|\\U[0-9A-Fa-f]{8})|\\')
_LONG_KEY = re.compile(rf"(?:\.[\w \t-]++){{{_MAX_DEPTH}}}")  # tomllib is quadratic in its parts
_SHOWN = 80  # characters of a bad line


def parse_toml(text: str) -> dict[str, Any]:
    """No string of ours holds a control character, so a backslash is a path's separator."""
    if _LONG_KEY.search(_STRING_OR_COMMENT.sub("s", text)):
        raise _too_deep()
    try:
        table = tomllib.loads(_STRING_OR_COMMENT.sub(_with_plain_backslashes, text))
    except (ValueError, RecursionError) as error:
        raise _invalid("TOML", error, text) from error
    _check_values(table)
    return table


def parse_json(text: str) -> Any:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _invalid("JSON", error, text) from error
    _check_values(document)
    return document


def _with_plain_backslashes(token: re.Match[str]) -> str:
    if not token["basic"]:
        return token[0]
    return _BACKSLASH.sub(lambda escape: escape[1] or r"\\", token[0])


def _invalid(language: str, error: Exception, text: str) -> InputError:
    if isinstance(error, RecursionError):
        return _too_deep()
    if not isinstance(error, tomllib.TOMLDecodeError | json.JSONDecodeError):
        return _too_large()  # Python refuses to convert thousands of digits
    message = f"this is not valid {language}: {error}"
    if not (place := re.search(r"line (\d+),? column (\d+)[^']*$", str(error))):
        return InputError(message)
    line, start = text.split("\n")[int(place[1]) - 1], max(0, int(place[2]) - _SHOWN // 2)
    shown = line[start : start + _SHOWN].strip()
    if odd := re.search(r"[\xa0\u2010-\u201f\u2212]", shown):
        message += f"; use plain quotes, dashes and spaces, not {odd[0]!r}"
    elif language == "JSON" and re.search(r"#|//|/\*", shown):
        message += "; JSON has no comments"
    return InputError(f"{message}; in `{shown}`" if shown else message)


def _check_values(value: object, depth: int = 0) -> None:
    """What passes can be walked, and printed in a message."""
    if depth > _MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_values(item, depth + 1)
    elif isinstance(value, int) and value.bit_length() > 64:
        raise _too_large()


def _too_deep() -> InputError:
    return InputError(f"keys and values are nested deeper than the limit of {_MAX_DEPTH}")


def _too_large() -> InputError:
    return InputError("a whole number has more than 64 bits")


def check_keys(table: Mapping[str, Any], known: Collection[str], required: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"there is no key {key}{suggestion(key.lower(), known)}")
    for key in required:
        if key not in table:
            raise InputError(f"the key {key} is missing")


def check_version(kind: str, version: object, newest: int) -> None:
    """Call it before any other check, since a newer file may have keys that are unknown here."""
    if type(version) is not int or version < 1:
        raise InputError(f"the version is a whole number from 1, not {version!r}")
    if version > newest:
        raise InputError(
            f"{kind} format version {version} needs a newer sassopt; this one reads {newest}"
        )
