"""OpenVINO's converter, which knows only torch's own operators."""

import openvino
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import gridwarp
from tests.support.calls import Wrapper


def converted(model, tensors, **options):
    compiled = openvino.compile_model(
        openvino.convert_model(model, **options), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    return torch.from_numpy(compiled([tensor.numpy() for tensor in tensors])[0])


class Model(torch.nn.Module):
    def forward(self, image, grid):
        return F.interpolate(F.grid_sample(image, grid, align_corners=False), [5, 9])


def test_a_patched_model():
    tensors = torch.randn(2, 3, 5, 6), torch.randn(2, 4, 3, 2)
    with gridwarp.patch():
        actual = converted(Model(), tensors, example_input=tensors)
    assert_close(actual, Model()(*tensors), rtol=1e-4, atol=1e-4)


def test_a_decomposed_program():
    tensors = torch.randn(2, 3, 5, 6), torch.randn(2, 2, 3)
    program = torch.export.export(Wrapper(gridwarp.warp_affine), tensors)
    actual = converted(program.run_decompositions(gridwarp.decompositions()), tensors)
    assert_close(actual, gridwarp.warp_affine(*tensors), rtol=1e-4, atol=1e-4)
