"""Switches the kernels of csrc/python/patch on and off."""

from contextlib import ExitStack
from types import ModuleType

import torch

import gridwarp
from _gridwarp.targets import takes_small_calls

takes = {"sampling": False, "resizing": False, "cuda": False}


def takes_device_of(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu or (tensor.is_cuda and takes["cuda"])


def _switch(name: str, is_on: bool) -> None:
    takes[name] = is_on
    gridwarp._C.choose_overrides(
        takes["sampling"], takes["resizing"], takes["cuda"], takes_small_calls()
    )


def _switch_on(name: str, undo: ExitStack) -> None:
    _switch(name, True)
    undo.callback(_switch, name, False)


def patch_sampling(module: ModuleType, undo: ExitStack) -> None:
    _switch_on("sampling", undo)


def patch_resizing(module: ModuleType, undo: ExitStack) -> None:
    _switch_on("resizing", undo)


def patch_cuda(module: ModuleType, undo: ExitStack) -> None:
    _switch_on("cuda", undo)
