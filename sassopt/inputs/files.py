"""Reading and writing users' files, with errors that name the file."""

import codecs
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sassopt.errors import InputError

MAX_BINARY_BYTES = 1 << 30
MAX_TEXT_BYTES = 1 << 28
_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@contextmanager
def about(place: object) -> Iterator[None]:
    """Puts a file or a line in front of the message of any input error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    except OSError as error:
        raise InputError(f"{place}: {error.strerror or error}") from error


def read_bytes(path: Path, limit: int = MAX_BINARY_BYTES) -> bytes:
    with about(path), path.open("rb") as file:
        too_large = os.fstat(file.fileno()).st_size > limit
        if too_large or len(data := file.read(limit + 1)) > limit:
            raise InputError(f"the file is larger than the limit of {limit >> 20} MiB")
        return data


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, or what a byte-order mark says, with every kind of line end made a newline."""
    data = read_bytes(path, limit)
    encoding = next((name for mark, name in _ENCODINGS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path}: this is not text in UTF-8, or in UTF-16 with a byte-order mark")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def beside(file: Path, written: str) -> Path:
    """A path as a file names it: relative to that file, with either kind of separator."""
    if not written.isprintable():
        raise InputError(f"the path {written!r} has a control character; write / for a backslash")
    return file.parent / written.replace("\\", "/")


def write_atomically(path: Path, data: bytes, like: Path | None = None) -> None:
    """Writes all or nothing. The file gets the mode of `like`, if that is given."""
    with about(path):
        if path.exists() and not path.is_file():  # never replace a device, a pipe or a folder
            path.write_bytes(data)
            return
        path = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".sassopt-", dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(data)
            if like:
                draft.chmod(stat.S_IMODE(like.stat().st_mode))
            draft.replace(path)
