"""A binary on disk, the functions that the user chose in it, and running them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sassopt.binary.load import load_module
from sassopt.binary.model import Function, Module
from sassopt.binary.names import find_function, find_functions
from sassopt.emulator.memory import check_fit
from sassopt.emulator.run import Run, emulate
from sassopt.errors import Fault, InputError, Unsupported
from sassopt.inputs.files import about, read_bytes
from sassopt.inputs.launch import Launch, read_launch
from sassopt.inputs.profile import Profile
from sassopt.ir.flow import Flow
from sassopt.isa.codec import decode_known
from sassopt.verify.hazards import find_hazards


@dataclass(frozen=True)
class Program:
    path: Path
    module: Module
    functions: Sequence[Function]  # those that --arch and --kernel leave

    def launch(self, path: Path) -> tuple[Function, Launch]:
        launch = read_launch(path)
        with about(f"{path}: in {self.path}"):
            function = find_function(self.module.functions, launch.kernel)
        check_fit(function, launch)
        return function, launch


def open_program(path: Path, arch: str | None = None, kernel: str | None = None) -> Program:
    data = read_bytes(path)
    with about(path):
        module = load_module(data)
        functions = [f for f in module.functions if arch in (None, f.target.name)]
        if arch and not functions:
            present = ", ".join(sorted({f.target.name for f in module.functions})) or "nothing"
            raise InputError(f"there is no code for {arch}; it has code for {present}")
        return Program(
            path, module, functions if kernel is None else find_functions(functions, kernel)
        )


def flow_of(function: Function) -> Flow:
    """Raises Unsupported, with the reason, unless the function is understood whole."""
    if function.opaque:
        raise Unsupported(function.opaque)
    return Flow(decode_known(function.code, function.target))


def run_launch(function: Function, launch: Launch, profiling: bool = False) -> Run:
    """A hazard on a path that the launch took is a fault, since the values could then be wrong."""
    try:
        flow = flow_of(function)
        run = emulate(function, flow, launch, profiling)
    except Unsupported as reason:
        raise InputError(f"{launch.path}: cannot run {function.name}: {reason}") from reason
    if hazards := find_hazards(flow.code, function.target.latencies, run.edges):
        raise Fault(f"{function.name}+{hazards[0]}")
    return run


def merged_profile(function: Function, profiles: Sequence[Profile | None]) -> Profile:
    total = Profile(function.name, function.target.name, function.digest)
    for profile in filter(None, profiles):
        total.add(profile)
    return total
