"""Texture fetches."""

from collections.abc import Mapping

import numpy as np

from sassopt.emulator.footprint import Footprint, Operation, Results
from sassopt.emulator.warps import Lanes
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array


def _sample(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    """The nearest texel, at coordinates in texels that are clamped to the edges."""
    memory = lanes.warps.memory
    (handle,) = memory.constant(op.immediate("bank"), 4 * op.immediate("index"))
    image, base = memory.texture(int(handle.item()))
    rows, columns, channels = image.shape
    with np.errstate(all="ignore"):
        x, y = (
            np.clip(np.nan_to_num(word.view(np.float32)), 0, size - 1).astype(np.int64)
            for word, size in zip(lanes.words(op, "a"), (columns, rows), strict=True)
        )
    texels = np.zeros((*mask.shape, 4), np.float32)
    texels[..., 3] = 1
    texels[..., :channels] = image[y, x]
    wanted = int(op.modifiers["mask"] or "0xf", 16)
    words = [texels[..., channel].view(np.uint32) for channel in range(4) if wanted >> channel & 1]
    addresses = base + (y * columns + x) * 4 * channels
    return {"d": words[:2], "e": words[2:]}, [Footprint("global", addresses, mask, 4 * len(words))]


TEXTURE_OPERATIONS: Mapping[str, Operation] = {"TEX": _sample}
