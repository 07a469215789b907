"""Patches the kernels that real operations launch, inside the libraries, and runs those again.

This is `sassopt patch LIBRARY` as a user would run it: no launch, and no `--fast-math`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.hardware.report import Report

_LIBRARIES = (
    "libcublasLt",
    "libcublas",
    "libcusparse",
    "libcusolver",
    "libcurand",
    "libtorch_cuda",
)
_LEAST_MICROSECONDS = 5  # a shorter kernel times mostly its own start
_CLEAR = 0.02  # a change that counts as one, if the original's own two runs differ by half of it
_NAMES = """import sys, sassopt
print(*sassopt.load(sys.argv[1], arch=sys.argv[2]).functions, sep="\\n")"""


class Patched(NamedTuple):
    path: Path
    functions: dict[str, list[dict]]  # `patch`'s reports on the copies, by demangled name


def _output(*command: object, **options: object) -> str:
    start = time.monotonic()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    print(f"({time.monotonic() - start:.0f} s: {str(command[2:5])[-110:]})", flush=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-1500:])
    return done.stdout


def _record(folder: Path, libraries: list[Path], search: set[Path]) -> dict:
    path, environment = folder / "record.json", dict(os.environ)
    environment["LD_LIBRARY_PATH"] = ":".join([*map(str, search), os.getenv("LD_LIBRARY_PATH", "")])
    command = sys.executable, "-m", "benchmarks.hardware.operations", path, *libraries
    _output(*command, env=environment)
    return json.loads(path.read_text())


def _patch(library: Path, launched: set[str], folder: Path, arch: str, jobs: int) -> Patched:
    symbols = _output(sys.executable, "-c", _NAMES, library, arch).split()
    # The profiler's names are those of the C++ runtime, which `-i` gives too.
    names = dict(
        zip(symbols, _output("c++filt", "-i", input="\n".join(symbols)).splitlines(), strict=True)
    )
    path, config = folder / library.name, folder / f"{library.name}.cfg"
    if not (chosen := [symbol for symbol in symbols if names[symbol] in launched]):
        return Patched(library, {})
    config.write_text("\n".join(chosen))
    flags = "--arch", arch, "--config", config, "-o", path, "-j", jobs, "--json"
    result = Patched(path, {})
    done = json.loads(_output(sys.executable, "-m", "sassopt", "patch", library, *flags))
    for function in done["functions"]:
        result.functions.setdefault(names[function["name"]], []).append(function)
    return result


def section(report: Report) -> None:
    if not (find_spec("torch") and find_spec("cupy")):
        report.say("Not run, since it needs torch and cupy.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        first = _record(folder, [], set())
        (report.folder / "libraries.json").write_text(json.dumps([first]))
        loaded = list(map(Path, first["loaded"]))
        installed = [p for name in _LIBRARIES for p in loaded if p.name.startswith(f"{name}.so")]
        launched = {name for one in first["operations"].values() for name in one["kernels"]}
        with ThreadPoolExecutor(len(installed)) as pool:
            arguments = launched, folder, report.arch, report.jobs
            futures = {path: pool.submit(_patch, path, *arguments) for path in installed}
        patched = {}
        for path, future in futures.items():
            with report.attempt(path.name):
                patched[path] = future.result()
        search = {path.parent for path in loaded if "site-packages" in path.parts}
        after = _record(folder, [one.path for one in patched.values()], search)
        again = _record(folder, [], set())
    reports = {path.name: one.functions for path, one in patched.items()}
    (report.folder / "libraries.json").write_text(json.dumps([first, after, again, reports]))
    for path, one in patched.items():
        if one.functions and str(path) in after["loaded"]:
            report.fail(f"the installed {path.name} was loaded, beside the patched one")
    compare(report, first, after, again, reports)


def compare(report: Report, first: dict, after: dict, again: dict, reports: dict) -> None:
    for failure in first["failures"] + after["failures"]:
        report.fail(failure)
    names = [name for name in first["operations"] if name in after["operations"]]
    triples = {name: [r["operations"][name] for r in (first, after, again)] for name in names}
    steady = {n: t for n, t in triples.items() if len({*t[0]["digests"], *t[2]["digests"]}) == 1}
    wrong = [name for name, (old, new, _) in steady.items() if new["digests"] != old["digests"]]
    for name in wrong:
        report.fail(f"{name}: the patched libraries give other bits")
    report.say(
        f"{len(steady) - len(wrong)} of {len(steady)} operations give the same bits. "
        f"{len(triples) - len(steady)} more vary from run to run as they are, and are left out.\n"
    )
    headings = "kernels run", "patched", "skipped", "seen with new registers", "timed", "speedup"
    report.table("library", *headings, "faster", "slower", "least", "most")
    for library, functions in reports.items():
        report.row(library, *_cells(functions, list(steady.values())))


def _cells(functions: dict[str, list[dict]], triples: list[list[dict]]) -> list:
    """A kernel's register count in the profiler shows that the driver took the new code."""
    runs = [
        (name, *(one["kernels"][name] for one in triple))
        for triple in triples
        for name in functions.keys()
        & triple[0]["kernels"].keys()
        & triple[1]["kernels"].keys()
        & triple[2]["kernels"].keys()
    ]
    statuses = {name: {copy["status"] for copy in functions[name]} for name, *_ in runs}
    patched = {name for name, own in statuses.items() if own == {"patched"}}
    renamed = {name for name, old, new, _ in runs if old["registers"] != new["registers"]}
    times = [
        [statistics.median(kernel["microseconds"]) for kernel in kernels]
        for name, *kernels in runs
        if name in patched
    ]
    speedups = [
        (old + again) / 2 / new
        for old, new, again in times
        if old >= _LEAST_MICROSECONDS and abs(old / again - 1) <= _CLEAR / 2
    ]
    skipped = sum("skipped" in own for own in statuses.values())
    cells = [len(statuses), len(patched), skipped, len(renamed), len(speedups)]
    if not speedups:
        return cells + [""] * 5
    changes = sum(s > 1 + _CLEAR for s in speedups), sum(s < 1 - _CLEAR for s in speedups)
    ends = f"{min(speedups):.3f}", f"{max(speedups):.3f}"
    return [*cells, f"{statistics.geometric_mean(speedups):.3f}", *changes, *ends]
