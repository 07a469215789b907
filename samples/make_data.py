"""Writes the arrays that the sample launches read: python -m samples.make_data"""

from pathlib import Path

import numpy as np

from benchmarks.workloads.scenes import f32, pack, patches, surface, unit

SHAPE = 8, 256  # rows and columns of pixels
LIGHTS = 6


def arrays(seed: int = 0) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    _, normals = surface(rng, *SHAPE)
    directions = unit(rng.uniform((-0.6, -0.6, 0.6, 0), (0.6, 0.6, 1, 0), (LIGHTS, 4)))
    shadows = np.stack([patches(rng, SHAPE, cell=60, zeros=0.8) for _ in range(LIGHTS)])
    return {
        "color": f32(np.zeros((*SHAPE, 4))),
        "surface": pack(normals, rng.uniform(0.2, 0.9, SHAPE)),
        "visibility": shadows,
        "lights": f32(np.stack([directions, rng.uniform(0.3, 1, (LIGHTS, 4))], axis=1)),
        "cookie": f32(rng.uniform(0.5, 1, (16, 16))),
        "mask": shadows[0],
    }


if __name__ == "__main__":
    for name, array in arrays().items():
        np.save(Path(__file__).parent / "data" / f"{name}.npy", array)
