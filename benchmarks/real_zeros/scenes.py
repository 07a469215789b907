"""A launch for each kernel. About half of the gradients are zero, in runs, as under a mask."""

import numpy as np

from benchmarks.workloads.scenes import Array, Launch, bf16, cover, f32, padding, patches


class Data:
    def __init__(self, seed: int, has_zeros: bool = True) -> None:
        self.rng, self.has_zeros = np.random.default_rng(seed), has_zeros

    def normal(self, *shape: int) -> Array:
        return f32(self.rng.standard_normal(shape))

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return f32(self.rng.uniform(low, high, shape))

    def gradients(self, mask: Array, width: int) -> Array:
        """A product with the mask, so that half of the zeros are -0."""
        return f32(self.normal(len(mask), width) * (mask[:, None] + (not self.has_zeros)))

    def padded(self, rows: int, width: int) -> Array:
        return self.gradients(padding(self.rng, rows), width)

    def runs(self, count: int, length: int = 400) -> Array:
        return patches(self.rng, (count,), length, 0.6) > 0


def _zeros(*shape: int) -> Array:
    return np.zeros(shape, np.float32)


def _ints(*values: int) -> list[np.int32]:
    return list(map(np.int32, values))


def packed_gelu(data: Data) -> Launch:
    args = [bf16(data.padded(256, 1024)), bf16(data.normal(256, 1024))]
    return cover((256 * 128,), (128,), args)


def gelu(data: Data) -> Launch:
    args = [_zeros(256, 256), data.normal(256, 256), data.padded(256, 256), np.int32(1 << 16)]
    return cover((1 << 16,), (128,), args)


def encoder(data: Data) -> Launch:
    tokens = data.rng.integers(0, 500, 256, np.int32)
    args = [_zeros(500, 192), _zeros(32, 192), data.padded(256, 192), tokens, *_ints(8, 32, 192)]
    return cover((256 * 192,), (256,), args)


def render(data: Data, width: int = 128, height: int = 64, each: int = 12) -> Launch:
    corners = np.mgrid[0:width:16, 0:height:16].T.reshape(-1, 1, 2)
    count, pixels = len(corners) * each, width * height
    starts = np.arange(0, count, each, np.uint32)
    ranges = ((0.05, 0.2), (-0.02, 0.02), (0.05, 0.2), (0.1, 0.4))
    mask = patches(data.rng, (height, width), 40, 0.6).ravel() > 0
    args = [
        np.column_stack([starts, starts + each]),
        np.arange(count, dtype=np.uint32),
        *_ints(width, height),
        data.uniform(0, 1, 3),
        f32(corners + data.uniform(0, 16, len(corners), each, 2)),
        np.column_stack([data.uniform(*ends, count) for ends in ranges]),
        data.uniform(0, 1, count, 3),
        data.uniform(0.01, 0.1, pixels),
        np.full(pixels, each, np.uint32),
        data.gradients(mask, 3).T.copy(),
        *(_zeros(count, words) for words in (3, 4, 1, 3)),
    ]
    return cover((width, height), (16, 16), args)


def _camera(data: Data) -> Array:
    return f32(np.eye(4) + 0.05 * data.normal(4, 4))


def covariance(data: Data, count: int = 16384) -> Launch:
    args = [
        np.int32(count),
        data.uniform(1, 3, count, 3),
        np.ones(count, np.int32),
        f32(data.uniform(0.5, 1, count, 6) * [1, 0.1, 0.1, 1, 0.1, 1]),
        *f32([4, 4, 1, 1]),
        _camera(data),
        data.gradients(data.runs(count), 4),
        _zeros(count, 3),
        _zeros(count, 6),
    ]
    return cover((count,), (256,), args)


def preprocess(data: Data, count: int = 4096) -> Launch:
    mask = data.runs(count, 200)
    args = [
        *_ints(count, 3, 16),
        data.uniform(1, 3, count, 3),
        np.ones(count, np.int32),
        data.normal(count, 48),
        np.asarray(data.uniform(0, 1, count, 3) < 0.05, np.uint8),
        data.uniform(0.1, 1, count, 3),
        data.normal(count, 4),
        np.float32(1),
        _camera(data),
        _zeros(3),
        *(data.gradients(mask, words) for words in (3, 3, 3, 6)),
        *(_zeros(count, words) for words in (48, 3, 4)),
    ]
    return cover((count,), (256,), args)


def hash_grid(data: Data, count: int = 4096, levels: int = 4) -> Launch:
    args = [
        data.gradients(np.tile(data.runs(count, 200), levels), 2),
        data.uniform(0, 1, count, 3),
        _zeros(levels << 13, 2),
        np.arange(levels + 1, dtype=np.int32) << 13,
        _zeros(levels << 13, 2),
        *np.uint32([count, levels]),
        np.float32(0.5),
        *np.uint32([16, 0]),
        np.bool_(False),
        np.uint32(0),
    ]
    return cover((count, levels), (256, 1), args)


def compositing(data: Data, rays: int = 4096, most: int = 12) -> Launch:
    mask, steps = data.runs(rays, 200), data.rng.integers(most // 2, most + 1, rays)
    points = int(steps.sum())
    args = [
        data.gradients(mask, 1),
        data.gradients(mask, 3),
        *(data.uniform(0.1, 1, points, words) for words in (1, 3, 2)),
        np.column_stack([np.arange(rays), steps.cumsum() - steps, steps]).astype(np.int32),
        data.uniform(0, 1, rays),
        data.uniform(0, 1, rays, 3),
        *np.uint32([points, rays]),
        np.float32(1e-4),
        _zeros(points),
        _zeros(points, 3),
    ]
    return cover((rays,), (128,), args)


def harmonics(data: Data, count: int = 4096) -> Launch:
    args = [
        data.gradients(data.runs(count, 100), 16),
        data.normal(count, 3),
        *np.uint32([count, 3, 4]),
        data.normal(count, 48),
        _zeros(count, 3),
    ]
    return cover((3 * count,), (256,), args)


def attention(data: Data, queries: int = 128, heads: int = 2, channels: int = 32) -> Launch:
    count, samples = queries * heads * channels, (queries, heads, 2, 4)
    args = [
        np.int32(count),
        data.padded(queries, heads * channels),
        data.normal(320, heads, channels),
        np.array([[16, 16], [8, 8]], np.int64),
        np.array([0, 256], np.int64),
        data.uniform(0, 1, *samples, 2),
        data.uniform(0, 0.25, *samples),
        *_ints(1, 320, heads, channels, 2, queries, 4),
        _zeros(320, heads, channels),
        _zeros(*samples, 2),
        _zeros(*samples),
    ]
    return cover((count,), (256,), args)
