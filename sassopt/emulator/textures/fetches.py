"""Texture instructions: where each form keeps its handle, its coordinates and its offsets.

A launch's textures have one level, so a level of detail or a gradient changes nothing.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from sassopt.emulator.footprint import Effects, Footprint, Operation, Results
from sassopt.emulator.space import LaneFault, position_of
from sassopt.emulator.textures.filtering import Texture
from sassopt.emulator.warps import Lanes, by_value
from sassopt.errors import Unsupported
from sassopt.inputs.arguments import Argument
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array


def _read(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    handles, sources = _handles_and_sources(op, lanes, mask)
    texels, addresses = np.zeros((*mask.shape, 4), np.uint32), np.zeros(mask.shape, np.int64)
    size = 0
    for argument, base, same in images(lanes, handles, mask, "texture"):
        assert argument.sampler
        texture = Texture(np.atleast_3d(np.atleast_2d(argument.value)), argument.sampler)
        if _rank(op) == 1 and len(texture.image) > 1:
            raise LaneFault("a 1D read of a texture that has several rows", position_of(same, mask))
        found, offsets = _texels(op, texture, [source[same] for source in sources])
        texels[same], addresses[same] = found.view(np.uint32), base + offsets
        size = max(size, texture.image[0, 0].nbytes)
    return _results(op, texels), [Footprint("global", addresses, mask, size)]


def _query_size(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    handles, (level, *_) = _handles_and_sources(op, lanes, mask)
    if level[mask].any():
        raise Unsupported("the emulator's textures have only level 0")
    sizes = np.zeros((*mask.shape, 4), np.uint32)
    for argument, _, same in images(lanes, handles, mask, "texture", "surface"):
        sizes[same, :2] = np.atleast_2d(argument.value).shape[1::-1]
    return _results(op, sizes), []


def _rank(op: Instruction) -> int:
    return int(op.modifiers.get("geometry", "2D")[0])


def _handles_and_sources(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Array, list[Array]]:
    """The sources are the coordinates, then any level, then any offsets."""
    # A bindless handle follows the coordinates, but leads in these two. TXD's `b` is its gradients.
    leads = op.form.mnemonic in ("TXD", "TXQ")
    names = ["a", "b"] if "b" in op.operands and not leads else ["a"]
    sources = [np.broadcast_to(w, mask.shape) for name in names for w in lanes.words(op, name)]
    if "handle" in op.operands or "bank" in op.operands:
        return bound_handle(op, lanes), sources
    return sources.pop(0 if leads else _rank(op)), sources


def bound_handle(op: Instruction, lanes: Lanes) -> Array:
    if "handle" in op.operands:
        return lanes.words(op, "handle")[0]
    return lanes.warps.memory.constant(op.immediate("bank"), 4 * op.immediate("index"))[0]


def images(
    lanes: Lanes, handles: Array, mask: Array, *kinds: str
) -> Iterator[tuple[Argument, int, Array]]:
    """Each texture or surface that some lanes name, its address, and those lanes."""
    for handle, same in by_value(handles, mask):
        found = lanes.warps.memory.images.get(handle)
        if not found or found[0].kind not in kinds:
            raise LaneFault(
                f"{handle:#x} is not the handle of a {kinds[0]}", position_of(same, mask)
            )
        yield *found, same


def _texels(op: Instruction, texture: Texture, sources: list[Array]) -> tuple[Array, Array]:
    rank, operation = _rank(op), op.form.operation
    offsets = _offsets(op, sources)
    if operation == "TLD":  # it ignores the sampler, and finds zeros outside the texture
        x, y = sources[0], sources[1] if rank > 1 else np.zeros_like(sources[0])
        at = [x.view(np.int32) + offsets[0], y.view(np.int32) + offsets[1]]
        return texture.fetch(at, ("border", "border"))
    at = [word.view(np.float32) for word in sources[:rank]]
    if rank == 1:
        at.append(np.full_like(at[0], 0.5))  # the middle of the only row
    if operation == "TLD4":
        return texture.gather(at, offsets, "RGBA".index(op.modifiers["channel"]))
    return texture.sample(at, offsets)


def _offsets(op: Instruction, sources: list[Array]) -> list[Array]:
    """In texels. One word holds a signed field for each coordinate."""
    offsets = [np.zeros(1, np.int64)] * 2
    if op.modifiers.get("offset"):
        word = sources[_rank(op) + (op.modifiers.get("lod") == "LL")].astype(np.int64)
        if op.form.mnemonic == "TXD":  # the low half is for an array's layer
            word >>= 16
        step, sign = (8, 32) if op.form.operation == "TLD4" else (4, 8)
        for axis in range(_rank(op)):
            offsets[axis] = ((word >> step * axis) + sign) % (2 * sign) - sign
    return offsets


def _results(op: Instruction, channels: Array) -> Results:
    wanted = int(op.modifiers["mask"] or "0xf", 16)
    words = [channels[..., channel] for channel in range(4) if wanted >> channel & 1]
    return {"d": words[:2], "e": words[2:]}


TEXTURE_OPERATIONS: Mapping[str, Operation] = {
    **dict.fromkeys(("TEX", "TLD", "TLD4"), _read),
    "TXQ": _query_size,
}
