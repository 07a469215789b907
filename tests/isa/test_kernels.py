"""Each kernel in tools/kernels decodes whole, for the targets on its `// targets:` line."""

import re

import pytest

from sassopt.binary.load import load_module
from sassopt.isa.codec import decode
from sassopt.isa.printer import instruction_text
from tests.support import ROOT
from tools.kernels import joint_cubin
from tools.nvidia import cuobjdump_text, squeeze

CASES = [
    (path.stem, arch)
    for path in sorted((ROOT / "tools/kernels").glob("*.cu"))
    for line in re.findall(r"^// targets: (.*)", path.read_text(), re.MULTILINE)
    for arch in line.split()
]


@pytest.mark.parametrize("arch", sorted({arch for _, arch in CASES}))
def test_the_text_is_cuobjdumps(arch):
    cubin = joint_cubin((name for name, target in CASES if target == arch), arch)
    theirs = cuobjdump_text(cubin)
    for function in load_module(cubin).functions:
        ours = map(instruction_text, decode(function.code, function.target))
        pairs = zip(ours, theirs[function.name], strict=True)
        assert [(a, b) for a, b in pairs if squeeze(a) != squeeze(b)] == [], function.name
