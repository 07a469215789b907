"""Turns a config into one job for each function, and refuses what does not fit the binary."""

from dataclasses import dataclass, field
from pathlib import Path

from sassopt.binary.model import Function
from sassopt.binary.names import find_functions
from sassopt.errors import InputError
from sassopt.inputs.config import Config, Section
from sassopt.inputs.files import about
from sassopt.inputs.launch import Launch
from sassopt.inputs.profile import Profile, Result, read_profiles
from sassopt.isa.codec import decode_word
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.printer import instruction_text
from sassopt.pipeline.program import Program


@dataclass
class Job:
    function: Function
    ranges: list[tuple[int, int]] = field(default_factory=list)  # both ends included
    stated_rates: dict[Result, float] = field(default_factory=dict)  # from `-zero` lines
    launches: list[Launch] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)

    def addresses(self) -> frozenset[int]:
        return frozenset().union(*(addresses_in(*ends) for ends in self.ranges))


def addresses_in(first: int, last: int) -> range:
    return range(first + -first % WORD_BYTES, last + 1, WORD_BYTES)


def select_jobs(program: Program, config: Config) -> list[Job]:
    """The functions and ranges of a config; with no section in it, all of every function."""
    if not config.sections:
        return [Job(function, [_whole(function)]) for function in program.functions]
    jobs = {function.name: Job(function) for function in program.functions}
    for section in config.sections:
        with about(section.place):
            for function in find_functions(program.module.functions, section.pattern):
                _add_section(jobs.get(function.name, Job(function)), section)
    chosen = [job for job in jobs.values() if job.ranges]
    if not chosen:
        raise InputError(f"{program.path}: --kernel leaves none of the config's functions")
    return chosen


def _whole(function: Function) -> tuple[int, int]:
    return 0, len(function.code) - WORD_BYTES


def _add_section(job: Job, section: Section) -> None:
    function = job.function
    extent = f"{function.name}, which spans 0-{_whole(function)[1]:x}"
    for first, last in section.ranges:
        if last >= len(function.code):
            raise InputError(f"the range {first:x}-{last:x} is outside {extent}")
        if not addresses_in(first, last):
            raise InputError(f"no instruction starts in the range {first:x}-{last:x}")
    job.ranges += section.ranges or [_whole(function)]
    for address, rate in section.zeros.items():
        if address >= len(function.code) or address % WORD_BYTES:
            raise InputError(f"-zero {address:x} is not an instruction of {extent}")
        job.stated_rates |= dict.fromkeys(_results_at(function, address), rate)


def _results_at(function: Function, address: int) -> list[Result]:
    word = int.from_bytes(function.code[address : address + WORD_BYTES], "little")
    op = decode_word(word, address, function.target)
    if not isinstance(op, Instruction):
        return []  # the function will be skipped, with that reason
    numbers = tuple(a.location.number for a in op.writes if a.location.file == "R")
    if not numbers:
        raise InputError(f"-zero {address:x}: {instruction_text(op)} writes no R register")
    return [(address, numbers), *((address, (number,)) for number in numbers)]


def attach_evidence(jobs: list[Job], program: Program, config: Config) -> list[str]:
    """Gives each job its launches and profiles. Returns notes on those that no job takes."""
    by_name = {job.function.name: job for job in jobs}
    notes = []
    for path in config.launches:
        function, launch = program.launch(path)
        if function.name in by_name:
            by_name[function.name].launches.append(launch)
        else:
            notes.append(
                f"{path}: not used, since {function.name} is not among the chosen functions"
            )
    for profile in _current_profiles(config.profile, program) if config.profile else ():
        if profile.function in by_name:
            by_name[profile.function].profiles.append(profile)
    return notes


def _current_profiles(path: Path, program: Program) -> list[Profile]:
    profiles = read_profiles(path)
    digests = {(f.name, f.target.name): f.digest for f in program.module.functions}
    for profile in profiles:
        name = f"{profile.function} ({profile.arch})"
        if (profile.function, profile.arch) not in digests:
            raise InputError(f"{path}: this is a profile of {name}, which is not in {program.path}")
        if digests[profile.function, profile.arch] != profile.digest:
            raise InputError(f"{path}: the profile is stale: the code of {name} has changed since")
    return profiles
