"""patch(), which makes the resampling of torch and other libraries run on our kernels."""

from collections.abc import Set
from contextlib import ExitStack
from typing import Any

import torch

from .._ops.resizing import resize
from . import registry


class Patch(ExitStack):
    """Undoes a patch, and repeats it in a worker process that calls it."""

    def __init__(self, options: Set[str] = frozenset()) -> None:
        super().__init__()
        self.options = options

    def __call__(self, worker_id: int = 0) -> None:
        _patched(self.options)

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker gets what a forked one would inherit.
        return Patch, (self.options | registry.in_force(),)


def _check_cuda() -> None:
    if torch.version.cuda is None or not torch.cuda.is_available():
        raise RuntimeError("gridwarp: cuda=True needs an NVIDIA GPU that this torch can use")
    # This names a build without CUDA, a driver that is too old, or a GPU that has no kernels.
    resize(torch.ones(1, 1, 1, device="cuda"), [2])


def _patched(options: Set[str]) -> Patch:
    if "cuda" in options:
        _check_cuda()
    result = Patch(options)
    result.push(registry.acquire_all({"grid_sample", *options}))
    return result


def patch(
    *,
    interpolate: bool = True,
    scipy: bool = True,
    transformers: bool = True,
    torchvision: bool = True,
    skimage: bool = True,
    simpleitk: bool = True,
    nnunet: bool = True,
    monai: bool = True,
    cuda: bool = False,
) -> Patch:
    """Speeds up the resampling of the whole process, and changes nothing else.

    It takes F.grid_sample and F.affine_grid, and each target that is not set to False. A library
    is patched when it is imported, before this call or after.

    Args:
        interpolate: F.interpolate, which nn.Upsample calls.
        scipy: the interpolation functions and the Gaussian filter of scipy.ndimage.
        transformers: the deformable attention of that library's models.
        torchvision: its warps and its Gaussian blur of tensors, and deform_conv2d.
        skimage: scikit-image's warp under a matrix, and so rotate and radon.
        simpleitk: Resample and ResampleImageFilter, and so TorchIO's spatial transforms.
        nnunet: nnU-Net's resampling, and the label maps of batchgenerators and batchgeneratorsv2.
        monai: MONAI's separable_filtering, and so its smoothing and elastic transforms.
        cuda: also take CUDA tensors. It raises if this build or this machine cannot.

    Returns:
        The patch. It stays on until its `with` block ends or its `close()` is called. As a
        DataLoader's `worker_init_fn` or a pool's `initializer`, it patches each worker.
    """
    given = {
        "interpolate": interpolate,
        "scipy": scipy,
        "transformers": transformers,
        "torchvision": torchvision,
        "skimage": skimage,
        "simpleitk": simpleitk,
        "nnunet": nnunet,
        "monai": monai,
        "cuda": cuda,
    }
    return _patched({name for name, is_on in given.items() if is_on})
