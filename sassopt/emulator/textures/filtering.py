"""Addressing and filtering, by the formulas of the CUDA programming guide's "Texture Fetching"."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sassopt.inputs.samplers import Sampler
from sassopt.semantics.floats import Array

_FRACTION_BITS = 8  # of a filter's weights
_FAR = 2.0**40  # beyond any texture, and still exact in fixed point


class Texture(NamedTuple):
    """Coordinates and offsets are lists of x and y. Results have a last axis of four channels."""

    image: Array  # (rows, columns, channels)
    sampler: Sampler

    @property
    def sizes(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    def fetch(self, at: Sequence[Array], modes: Sequence[str]) -> tuple[Array, Array]:
        """The texels at whole coordinates, and their offsets in bytes."""
        x, y = map(_addressed, at, self.sizes, modes)
        found = self._converted(self.image[y, x])
        for index, inside, mode in zip(at, (x, y), modes, strict=True):
            if mode == "border":
                found[index != inside] = 0
        texels = np.zeros((len(found), 4), found.dtype)
        texels[:, 3] = 1
        texels[:, : found.shape[1]] = found
        return texels, (y * self.sizes[0] + x) * self.image[0, 0].nbytes

    def sample(self, at: Sequence[Array], offsets: Sequence[Array]) -> tuple[Array, Array]:
        places = self._in_texels(at, offsets)
        if self.sampler.filter == "point":
            return self.fetch([np.floor(p).astype(np.int64) for p in places], self.sampler.address)
        corners, (across, down), first = self._around(places)
        weights = (
            (1 - across) * down,
            across * down,
            across * (1 - down),
            (1 - across) * (1 - down),
        )
        # A neighbour that has no weight must not bring its NaN along.
        parts = (np.where(w, w * texels, 0) for w, texels in zip(weights, corners, strict=True))
        return np.asarray(sum(parts), np.float32), first

    def gather(
        self, at: Sequence[Array], offsets: Sequence[Array], channel: int
    ) -> tuple[Array, Array]:
        """One channel of each of the texels that a linear filter would mix."""
        corners, _, first = self._around(self._in_texels(at, offsets))
        return np.stack([texels[:, channel] for texels in corners], axis=1), first

    def _in_texels(self, at: Sequence[Array], offsets: Sequence[Array]) -> list[Array]:
        scales = self.sizes if self.sampler.normalized else (1, 1)
        return [
            np.nan_to_num(place.astype(np.float64)).clip(-_FAR / scale, _FAR / scale) * scale + by
            for place, scale, by in zip(at, scales, offsets, strict=True)
        ]

    def _around(self, places: Sequence[Array]) -> tuple[list[Array], list[Array], Array]:
        """Four texels in a gather's order, the weights of the later column and row, an offset."""
        one = 1 << _FRACTION_BITS
        fixed = (np.floor((place - 0.5) * one + 0.5).astype(np.int64) for place in places)
        (x, across), (y, down) = (np.divmod(place, one) for place in fixed)
        corners = ((x, y + 1), (x + 1, y + 1), (x + 1, y), (x, y))
        found = [self.fetch(corner, self.sampler.address) for corner in corners]
        weights = [across[:, None] / one, down[:, None] / one]
        return [texels for texels, _ in found], weights, found[-1][1]

    def _converted(self, texels: Array) -> Array:
        if self.sampler.read == "normalized":
            return np.asarray(np.maximum(texels / np.iinfo(texels.dtype).max, -1), np.float32)
        return texels.astype(np.float32 if texels.dtype.kind == "f" else np.uint32)


def _addressed(index: Array, size: int, mode: str) -> Array:
    if mode == "wrap":
        return np.asarray(index % size)
    if mode == "mirror":
        return np.asarray(np.minimum(index % (2 * size), ~index % (2 * size)))
    return np.asarray(index.clip(0, size - 1))
