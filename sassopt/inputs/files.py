"""Reading users' files, with errors that name the file."""

import io
import json
import os
import re
import select
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

from sassopt.errors import InputError

MAX_BINARY_BYTES = 1 << 33
MAX_TEXT_BYTES = 1 << 28
_MAX_LINE, _MAX_PATH = 1 << 16, 1 << 10
_MAX_PIPED_BYTES = 1 << 30  # a pipe states no size, so an endless one takes this much memory
_WRITER_SECONDS = 2  # for which a named pipe may lack a writer
# What word processors and web pages make of a dash, and the invisible marks that they add.
PLAIN_PUNCTUATION = dict.fromkeys((*range(0x2010, 0x2016), 0x2212), "-") | {0x200B: "", 0xFEFF: ""}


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
    with about(path):
        if path.is_fifo():
            return _piped(path, min(limit, _MAX_PIPED_BYTES))
        if (path.is_char_device() or path.is_block_device()) and not path.samefile(os.devnull):
            raise InputError("this is a device, not a file")
        _check_size(path.stat().st_size, limit)
        return path.read_bytes()


def _piped(path: Path, limit: int) -> bytes:
    """A plain `open` would wait for ever for a writer."""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        data = io.BytesIO()
        select.select([pipe], [], [], _WRITER_SECONDS)
        os.set_blocking(pipe.fileno(), True)
        while data.write(pipe.read(1 << 20)):
            _check_size(data.tell(), limit)
        if not data.tell():
            raise InputError("nothing was written to this pipe")
        return data.getvalue()


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"the file is larger than the limit of {limit >> 20} MiB")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, UTF-16 or UTF-32, with every kind of line end made a newline."""
    data = read_bytes(path, limit)
    # Like JSON, each of our formats starts with a byte-order mark or in ASCII.
    text = data.decode(json.detect_encoding(data), "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if bad := re.search("[\0\N{REPLACEMENT CHARACTER}]", text):
        line = text.count("\n", 0, bad.start()) + 1
        raise InputError(f"{path}:{line}: this is not text in UTF-8 or UTF-16; save it as UTF-8")
    return text


def numbered_lines(text: str, path: Path) -> Iterator[tuple[str, str]]:
    """The file and number of each line that is not blank, and its text from its first word."""
    number, counted = 1, 0
    for line in re.finditer(r"\S.*", text):
        number, counted = number + text.count("\n", counted, line.start()), line.start()
        if len(line[0]) > _MAX_LINE:
            limit = f"the limit of {_MAX_LINE} characters"
            raise InputError(f"{path}:{number}: the line is longer than {limit}")
        yield f"{path}:{number}", line[0]


def beside(file: Path, written: str) -> Path:
    """A path as a file names it: relative to that file, with either kind of separator."""
    if re.search(r"[\0-\x1f\x7f]", written):
        raise InputError(f"the path {written!r} has a control character")
    if len(written) > _MAX_PATH:
        raise InputError(f"a path is longer than the limit of {_MAX_PATH} characters")
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]", written):
        raise InputError(f"{written} names a Windows drive; write it relative to {file.name}")
    with about(written):
        return reduce(_child, Path(written.replace("\\", "/")).parts, file.parent)


def _child(folder: Path, name: str) -> Path:
    """An accented letter has two spellings, and macOS prefers the one that nobody types."""
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return folder / next((own for own in spellings if (folder / own).exists()), name)
