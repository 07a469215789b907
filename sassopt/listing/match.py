"""Finds the function of the `--into` binary that each function of a listing replaces."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sassopt.binary.catalog import Catalog
from sassopt.binary.model import Function
from sassopt.errors import InputError, suggestion
from sassopt.inputs.files import about
from sassopt.listing.read import Listed


def matched(
    listing: Sequence[Listed], path: Path, catalog: Catalog, arch: str | None, copy: int | None
) -> list[tuple[Listed, Function]]:
    """`arch` and `copy` stand in where the listing has no `.target` or `.copy`."""
    candidates: dict[tuple[str | None, str], list[Function]] = defaultdict(list)
    for target in {listed.target for listed in listing}:
        names = {listed.name for listed in listing if listed.target == target}
        with about(path):
            functions = catalog.select(target or arch, names)
        for function in functions:
            if target in (None, function.target.name):
                candidates[target, function.name].append(function)
    pairs: dict[str, tuple[Listed, Function]] = {}
    for listed in listing:
        with about(listed.place):
            if not (found := candidates[listed.target, listed.name]):
                raise _absence(listed, catalog, arch)
            function = _only(found, listed.copy or copy)
            if pairs.setdefault(function.key, (listed, function))[0] is not listed:
                raise InputError(f"the function {function.title} is listed twice")
    return list(pairs.values())


def _absence(listed: Listed, catalog: Catalog, arch: str | None) -> InputError:
    if others := catalog.select(arch, [listed.name]):
        targets = ", ".join(dict.fromkeys(function.target.name for function in others))
        return InputError(f"this is code for {listed.target}, and --into is for {targets}")
    hint = suggestion(listed.name, catalog.names(arch))
    return InputError(f"the --into binary has no function {listed.name}{hint}")


def _only(found: Sequence[Function], copy: int | None) -> Function:
    name = found[0].name
    if len({function.target for function in found}) > 1:
        raise InputError(f"--into has {name} for several targets; add a line `.target NAME`")
    if copy is None and len(found) > 1:
        raise InputError(f"--into has {len(found)} copies of {name}; add a line `.copy NUMBER`")
    if copy is None or not found[0].cubin:
        return found[0]
    if copy > len(found):
        raise InputError(f"--into has no copy {copy} of {name}")
    return found[copy - 1]
