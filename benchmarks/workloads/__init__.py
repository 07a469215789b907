"""CUDA kernels, each with a seeded scene and a NumPy reference in its `scene.py`.

Each seed lays the zeros out differently, so profile on one seed and judge on another.
"""

from importlib import import_module
from pathlib import Path

import numpy as np

import sassopt
from sassopt.inputs.bfloat16 import as_numbers
from sassopt.inputs.launch import Launch, launch_from
from sassopt.inputs.live import entries_of
from tools.nvidia import compile_cubin, packaged

TARGETS = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120")  # one of each kind
FOLDER = Path(__file__).parent
NAMES = sorted(path.parent.name for path in FOLDER.glob("*/scene.py"))
# Written later, in other styles, to see whether AZP is general. A `kernel.py` is Triton's.
MORE = sorted(path.parent.name for path in FOLDER.glob("more/*/scene.py"))
# Modelled on training and rendering code: other types of floats, divisions, atomics, tensor cores.
KINDS = sorted(path.parent.name for path in FOLDER.glob("kinds/*/scene.py"))


def folder_of(name: str) -> Path:
    return FOLDER / ("more" if name in MORE else "kinds" if name in KINDS else "") / name


def scene(name: str, module: str = "scene"):
    return import_module(".".join((__name__, *folder_of(name).relative_to(FOLDER).parts, module)))


def cubin(name: str, arch: str, *flags: str, file: str = "kernel.cu") -> bytes:
    if name in KINDS:  # They include CUDA's headers.
        flags += (f"-I{packaged('nvidia-cuda-runtime', 'include/cuda_fp16.h').parent}",)
    return compile_cubin((folder_of(name) / file).read_text(), arch, *flags)


def _apart(args: dict | list) -> dict | list:
    """Some scenes give one array to several arguments. Each gets a buffer of its own."""
    if isinstance(args, dict):
        return {name: value.copy() for name, value in args.items()}
    return [value.copy() for value in args]


def write_launch(kernel: str, launch: dict, folder: Path) -> Path:
    """Writes a scene's launch file, with a `.npy` for each buffer."""
    args = _apart(launch["args"])
    sassopt.Launch(kernel, **launch | {"args": args}).save(path := folder / "launch.toml")
    return path


def launch_of(kernel: str, launch: dict) -> Launch:
    """A scene's launch, with copies of its arrays."""
    args = entries_of(_apart(launch["args"]))
    return launch_from(launch | {"kernel": kernel, "args": args}, Path(kernel))


def wrong_buffers(name: str, launch: dict, buffers: dict) -> list[str]:
    """The outputs that differ from the reference by more than the scene allows."""
    module = scene(name)
    return [
        key
        for key, expected in module.reference(launch["args"]).items()
        if not np.allclose(
            as_numbers(buffers[key]),
            np.reshape(expected, buffers[key].shape),
            module.RTOL,
            module.ATOL,
        )
    ]
