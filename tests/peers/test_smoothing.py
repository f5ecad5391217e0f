"""MONAI's separable_filtering and torchvision's gaussian_blur, with the patch and without."""

import random
from functools import partial

import pytest
import torch
from monai import transforms as monai
from monai.data import MetaTensor
from monai.networks.layers import separable_filtering
from torch.testing import assert_close
from torchvision import transforms
from torchvision.transforms import v2

import gridwarp
from tests.support.medical_cases import brain
from tests.support.patch_cases import both_outcomes, counting, in_layout, our_operators, rarely


def looks(tensor):
    return type(tensor), tensor.dtype, tensor.shape, tensor.squeeze().stride()


def random_filtering(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rarely(rng, rng.randint(1, 3), 0)
    x = torch.randn(rng.randint(1, 2), rng.choice([1, 3]), *rng.choices([1, 4, 9, 20, 20], k=rank))
    x = x.to(rarely(rng, rng.choice([torch.float32, torch.float64]), torch.bfloat16, torch.int32))
    x = in_layout(rng, x) if seed % 3 == 0 else x
    kernels = [torch.randn(rarely(rng, rng.choice([1, 3, 7, 19]), 2)) / 3 for _ in range(rank)]
    kernels = rarely(rng, kernels, kernels[1:], torch.rand(3), [torch.ones(1)] * rank)
    mode = rarely(rng, rng.choice(["zeros", "zeros", "replicate", "reflect", "circular"]), "edge")

    def call():
        given = [t.detach().requires_grad_(t.is_floating_point()) for t in (x, *kernels)]
        given[1:] = [kernel.requires_grad_(seed % 7 == 0) for kernel in given[1:]]
        own = given[1:] if isinstance(kernels, list) else kernels
        result = separable_filtering(MetaTensor(x) if seed % 5 == 0 else given[0], own, mode)
        leaves = [t for t in given if t.requires_grad and result.requires_grad]
        grads = (
            torch.autograd.grad(result.square().sum(), leaves, allow_unused=True) if leaves else ()
        )
        return result, *grads

    return call


def test_monais_random_filterings_valid_or_not():
    with counting() as counts:
        for seed in range(600):
            results = both_outcomes(random_filtering(seed))
            for expected, actual in zip(*results or (), strict=True):
                assert (actual is None) == (expected is None), seed
                if expected is not None:
                    assert looks(actual) == looks(expected), seed
                    assert_close(
                        actual, expected, rtol=0, atol=2e-5 * (1 + expected.abs().max().item())
                    )
    assert counts["gridwarp::separable_filter"] > 200


@pytest.mark.parametrize(
    "step", [monai.Rand3DElastic((3, 5), (50, 90), 1), monai.RandGaussianSmooth(prob=1)], ids=type
)
def test_monais_transforms(step):
    def call():
        return step.set_random_state(0)(MetaTensor(brain(2)[0][None], meta={"name": "brain"}))

    expected, actual = both_outcomes(call)
    assert looks(actual) == looks(expected) and actual.meta.keys() == expected.meta.keys()
    assert_close(actual, expected, rtol=0, atol=5e-3)
    with gridwarp.patch():
        assert "separable_filter" in our_operators(call)


def random_blur(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape = (
        *rng.choice([(), (), (2,), (2, 3)]),
        rng.choice([1, 3]),
        *rng.choices([3, 20, 45, 45], k=2),
    )
    dtype = rng.choice([torch.uint8, torch.uint8, torch.float32, torch.float64, torch.int16])
    image = torch.randint(256, shape).to(rarely(rng, dtype, torch.float16, torch.bool, torch.int64))
    image = image.movedim(-3, -1).contiguous().movedim(-1, -3) if seed % 3 == 0 else image
    image = in_layout(rng, image) if seed % 3 == 1 else image
    size = [rarely(rng, rng.choice([1, 3, 9, 23]), 4, -1) for _ in "xy"]
    sigma = rarely(rng, rng.choice([None, 2.0, [0.1, 5.0]]), 0.0, [1.0] * 3)
    return partial(rng.choice([v2, transforms]).functional.gaussian_blur, image, size, sigma)


def test_torchvisions_random_blurs_valid_or_not():
    with counting() as counts:
        for seed in range(600):
            if results := both_outcomes(random_blur(seed)):
                assert looks(results[0]) == looks(results[1]), seed
                error = (results[0].double() - results[1].double()).abs()
                if results[0].is_floating_point():
                    assert error.max() <= 255 * 30 * torch.finfo(results[0].dtype).eps, seed
                else:
                    assert error.max() <= 1 and error.count_nonzero() <= 1 + error.numel() / 100, (
                        seed
                    )
    assert counts["gridwarp::separable_filter"] > 250
