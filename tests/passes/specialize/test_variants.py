"""Variants for `exec`, which have no guard and state what they rely on."""

from pathlib import Path

import numpy as np
import pytest

import sassopt
from sassopt.binary.conditions import (
    BYTE_KEYS,
    Word,
    stated_conditions,
    with_conditions,
    without_conditions,
)
from sassopt.driver.arguments import arguments_of
from sassopt.inputs.config import Config
from sassopt.programs.optimizer import Settings, optimized
from tests.passes.specialize.kernels import KERNELS, function_in, keeping_what_is_shorter, patched
from tools.nvidia import compile_cubin

KERNEL, ARCH = KERNELS["unsigned"], "sm_90"
SHAPES = {"a": 7, "b": 12}, {"a": 9, "b": 16}, {"a": 7, "b": 12}


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """For each shape."""
    paths = [tmp_path_factory.mktemp("launch") / "launch.toml" for _ in SHAPES]
    for path, shape in zip(paths, SHAPES, strict=True):
        KERNEL.launch(**shape).save(path)
    settings = Settings(Config().overruled(passes="specialize"), "emulator", False)
    with keeping_what_is_shorter():
        (found,) = optimized(KERNEL.cubin(ARCH), Path("k.cubin"), {"k": paths}, settings)
    return [found.gains[path].cubin for path in paths]


def test_each_shape_gets_a_variant_that_states_its_values(variants):
    assert variants[0] == variants[2] != variants[1]
    for variant, shape in zip(variants[:2], SHAPES, strict=False):
        assert stated_conditions(variant)["k"].words == (
            Word(2, 0, shape["a"]),
            Word(3, 0, shape["b"]),
        )
        assert KERNEL.executed(variant, **shape) < KERNEL.executed(patched("unsigned", ARCH))
        assert sassopt.verify(KERNEL.cubin(ARCH), variant).verdict == "equal"


def test_a_variant_is_not_equal_without_each_of_its_conditions(variants):
    old, stated = KERNEL.cubin(ARCH), stated_conditions(variants[0])["k"]
    weaker = (
        stated._replace(words=stated.words[1:]),
        stated._replace(words=(Word(2, 0, 8), *stated.words[1:])),
        stated._replace(words=(Word(2, 0, 7, 0xFF), *stated.words[1:])),
    )
    assert not sassopt.verify(old, without_conditions(variants[0]))
    for conditions in weaker:
        assert not sassopt.verify(old, with_conditions(variants[0], {"k": conditions}))


def test_a_launch_with_other_values_is_refused(variants):
    with pytest.raises(sassopt.InputError):
        sassopt.run(variants[0], KERNEL.launch(a=9))


def test_no_pointer_is_relied_on():
    function = function_in(KERNEL.cubin(ARCH))
    words = arguments_of(function, KERNEL.launch()._launch).words
    own = {at: word for at, word in words.items() if at >= function.parameters[0].offset}
    first = function.parameters[2].offset
    content = dict(enumerate([7, 0, 0, 0, 12, 0, 0, 0], BYTE_KEYS + first))
    assert own == {first: 7, first + 4: 12, **content}


def test_a_short_argument_is_named_with_its_own_value():
    source = 'extern "C" __global__ void k(signed char a, unsigned char b, short c, int d) {}'
    function = function_in(compile_cubin(source, ARCH))
    values = {"a": np.int8(-7), "b": np.uint8(200), "c": np.int16(-300), "d": np.int32(5)}
    words, names = arguments_of(function, sassopt.Launch("k", 1, 1, values)._launch)
    first = BYTE_KEYS + function.parameters[0].offset
    texts = [names(first + at, words) for at in range(4)]
    assert texts == ["a = -7", "b = 200", "c = -300", "c = -300"]
    assert names(first + 3, {first + 3: 0xFE}) == "c+1 = 254"
