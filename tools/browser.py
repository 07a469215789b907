"""Drives the system's Chromium, for the report's tests and its picture."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_PROGRAM = next(filter(None, map(shutil.which, _NAMES)), None)


def missing() -> str | None:
    if not find_spec("playwright"):
        return "Playwright is not installed; it is in the dev extra"
    return None if _PROGRAM else f"none of {', '.join(_NAMES)} is on PATH"


@contextmanager
def chromium() -> Iterator:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=_PROGRAM)
