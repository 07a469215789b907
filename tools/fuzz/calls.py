"""Fuzzes `patch` with kernels that print, assert, switch, call across files and copy in bulk.

python -m tools.fuzz.calls [--first SEED] [--count N]

Every function of a kernel's file is patched from a false profile. The file is also rewritten and
cloned, whatever that gains. Each version must store and print what the original does.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.checks.buffers import first_difference, leeway_between
from sassopt.driver.patch import Outcome, optimize, rebuild
from sassopt.driver.program import run_launch
from sassopt.driver.table import PASSES
from sassopt.driver.version import Version
from sassopt.emulator.run import Wanted
from sassopt.errors import Unsupported
from sassopt.isa.float_mode import FloatMode
from tools import edits
from tools.fuzz.kernels import THREADS, Generator, launch_for, source_of
from tools.fuzz.trials import false_rates
from tools.nvidia import compile_cubin

_TARGETS = ("sm_80", "sm_90", "sm_86", "sm_90", "sm_75", "sm_120")
_HEAD = f"""
extern "C" __device__ int printf(const char*, ...);
extern "C" __device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);
__device__ unsigned table[8] = {{3, 0, 4, 1, 5, 0, 2, 6}};
__constant__ float gains[4] = {{0.5f, 0, 2, -1}};
__shared__ __align__(16) unsigned staged[{THREADS}];
__shared__ unsigned long long arrival;
__device__ __noinline__ unsigned wide(unsigned a, unsigned long long b, unsigned c) {{
    return a * table[c & 7] + (b >> 29);
}}
#define SHARED(p) "r"((unsigned)__cvta_generic_to_shared(p))
#define COPY(row) asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" \\
    :: SHARED(staged + threadIdx.x), "l"(&I(row)) : "memory")
#define COPIED asm volatile("cp.async.wait_group 0;" ::: "memory"); __syncthreads()
#define BULK(row) if (!threadIdx.x) asm volatile("mbarrier.init.shared.b64 [%1], 1;" \\
    "fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%1], {4 * THREADS};" \\
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes " \\
    "[%0], [%2], {4 * THREADS}, [%1];" \\
    :: SHARED(staged), SHARED(&arrival), "l"(&I(row)) : "memory"); __syncthreads()
#define ARRIVED asm volatile("{{.reg .pred p; again:" \\
    "mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again;}}" \\
    :: SHARED(&arrival) : "memory")
"""
_CASES = (
    "{ case 0: IOUT(2) = <i>; case 1: <j> += I(<n>) * <i>; break; case 2: FOUT(3) = <f>; break;"
    " case 3: <x> = F(<n>); break; case 4: case 6: IOUT(4) = <j>; break; case 5: <j> = I(<j>); }"
)
_CALLS = (
    'if (t % 64 == <n>) printf("%u %u\\n", t, <i>);',
    'if (<c> && t % 32 == <n>) <j> += printf("%u\\n", <i>);',
    'if (<i> % 8u + 100 < n) __assertfail("claim", "file", <n>, "function", 1);',
    "<j> = wide(<i>, 977ull * <i>, <i>);",
    "<j> += I(<n>) * table[<i> & 7];",
    "<x> += gains[<i> & 3] * <f>;",
    f"switch (<i> & 7) {_CASES}",
    f"switch (n + blockIdx.x) {_CASES}",
)
# ptxas starts these loads before the shuffle, whose mask an attribute names.
_SHUFFLED = (
    "{ unsigned own = __shfl_sync(__match_any_sync(~0u, t / 8), <j>, t), sum = 0;"
    " for (int u = 0; u < 8; u++) sum += I(u + <n>) * own + u; <j> += I(<n>) * sum; }"
)
_READ = f"<j> += I(<n>) * staged[<i> % {THREADS}]; __syncthreads();"
# By the targets that have it as an instruction. Other work goes on while the copy is under way.
_COPIES = {
    range(80, 122): f"COPY(<i>); <x> += F(<n>) * <f>; COPIED; {_READ}",
    range(90, 120): f"BULK(<n>); <x> += F(<n>) * <f>; ARRIVED; {_READ}",
}


def cubin_for(seed: int) -> bytes:
    """Half are compiled separately, so their calls and variables have relocations."""
    rng, generator = random.Random(seed), Generator(seed, tame=False)
    arch = rng.choice(_TARGETS)
    generator.statements += _CALLS * 2
    copies = [text for sms, text in _COPIES.items() if int(arch.removeprefix("sm_")) in sms]
    generator.whole_block += (*copies, _SHUFFLED) * 4
    source = _HEAD + source_of(generator.body(rng.randint(3, 7)))
    return compile_cubin(source, arch, "--jump-table-density=0", *["-rdc=true"] * (seed % 2))


def _patched(function: Function, seed: int) -> Outcome:
    job = replace(edits.whole(function), stated_rates=dict(false_rates(function, seed)))
    return optimize(job, list(PASSES), FloatMode.EXACT)


def _edited(function: Function, edit: Callable[[Function], Version]) -> Outcome:
    try:
        return Outcome(function, patched=edit(function))
    except Unsupported as reason:
        return Outcome(function, skipped=str(reason))


def _versions(functions: Sequence[Function], seed: int) -> Iterator[tuple[str, list[Outcome]]]:
    yield "patch", [_patched(function, seed) for function in functions]
    yield "rewrite", [_edited(function, edits.rewrite) for function in functions]
    yield "clone", [_edited(function, edits.clone) for function in functions if function.is_kernel]


def fuzz(seed: int) -> set[str]:
    """What happened to one kernel. Each failure starts with `failed`."""
    module, launch, events = load_module(cubin_for(seed)), launch_for(seed, False), {"kernels"}
    functions = [replace(function, capsules=False) for function in module.functions]
    (old,) = (function for function in module.functions if function.is_kernel)
    before = run_launch(old, launch, Wanted(time=False))
    for name, proposed in _versions(functions, seed):
        data, outcomes = rebuild(module, proposed)
        events |= {f"changed by {name}" for outcome in outcomes if outcome.patched}
        events |= {f"{name} was refused: {one.skipped}" for one in outcomes if one.skipped}
        (new,) = (function for function in load_module(data).functions if function.is_kernel)
        after = run_launch(new, launch, Wanted(time=False))
        leeway = leeway_between(old, new, FloatMode.EXACT)
        if difference := first_difference(before.buffers, after.buffers, leeway):
            events.add(f"failed: seed {seed}, {name}: {difference}")
        if sorted(before.printed.splitlines()) != sorted(after.printed.splitlines()):
            events.add(f"failed: seed {seed}, {name}: it prints other lines")
    return events


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    options, totals = parser.parse_args(), Counter[str]()
    for seed in range(options.first, options.first + options.count):
        try:
            totals.update(fuzz(seed))
        except Exception as error:  # a fault or a crash is a finding too
            totals[f"failed: seed {seed}: {error!r}"] += 1
    print(*(f"{count:6} {event}" for event, count in totals.most_common()), sep="\n")
    return int(any(event.startswith("failed") for event in totals))


if __name__ == "__main__":
    raise SystemExit(main())
