"""What the patch can change."""

import os

# For each target: the modules that it changes, and the function in gridwarp/_patch/targets that
# changes one. That function gets the module, and an ExitStack for what undoes its work.
TARGETS = {
    "grid_sample": {
        "torch": "aten:patch_sampling",
        r"torch\._inductor\.compile_fx": "inductor:patch",
    },
    "interpolate": {"torch": "aten:patch_resizing"},
    "cuda": {"torch": "aten:patch_cuda"},
    "scipy": {r"scipy\.ndimage": "scipy:patch"},
    "transformers": {r"transformers\.models\.\w+\.modeling_\w+": "transformers:patch"},
    "torchvision": {
        r"torchvision\.transforms\._functional_tensor": "torchvision:patch_transforms",
        r"torchvision\.transforms\.v2\.functional\._geometry": "torchvision:patch_transforms",
        r"torchvision\.transforms\.v2\.functional\._misc": "torchvision:patch_transforms",
        r"torchvision\.ops\.deform_conv": "torchvision:patch_convolution",
    },
    "skimage": {r"skimage\.transform\._warps": "skimage:patch"},
    "simpleitk": {"SimpleITK": "simpleitk:patch"},
    "nnunet": {
        r"nnunetv2\.preprocessing\.resampling\.default_resampling": "nnunet:patch_resampling",
        r"nnunetv2\.utilities\.label_handling\.label_handling": "nnunet:patch_labels",
        r"batchgenerators\.augmentations\.utils": "nnunet:patch_resizing",
        r"batchgeneratorsv2\.transforms\.spatial\.spatial": "nnunet:patch_augmentation",
    },
    "monai": {r"monai\.networks\.layers\.simplelayers": "monai:patch"},
}
_LIBRARIES = {pattern.partition("\\")[0] for modules in TARGETS.values() for pattern in modules}


def functions_for(target: str, module_name: str) -> list[str]:
    if module_name.partition(".")[0] not in _LIBRARIES:
        return []
    import re  # only now, as it would slow the start of every process

    return [f for pattern, f in TARGETS[target].items() if re.fullmatch(pattern, module_name)]


def takes_small_calls() -> bool:
    """Test suites have only small inputs, and set this so that those reach our kernels."""
    return os.environ.get("GRIDWARP_PATCH_SMALL") == "1"
