"""Bad input gets an error of the right kind that names the cause."""

import pytest
import torch

import gridwarp
from gridwarp import affine_grid, grid_sample, resize, splat, warp_affine, warp_flow

IMAGE, GRID, THETA = torch.zeros(2, 3, 4, 5), torch.zeros(2, 6, 7, 2), torch.zeros(2, 2, 3)
VALUES = torch.zeros(2, 3, 6, 7)
ops = torch.ops.gridwarp
OPTIONS = [0, 2, *[0] * 11]


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "mode must be one of 'nearest', .* got 'area'", {"mode": "area"}),
        (
            ValueError,
            "padding_mode must be one of 'zeros', .* got 'wrap'",
            {"padding_mode": "wrap"},
        ),
        (ValueError, "each of the 2 spatial axes, but got 3", {"padding_mode": ["zeros"] * 3}),
        (ValueError, "padding_mode .* got ''", {"padding_mode": []}),
        (ValueError, "indexing .* got 'yx'", {"indexing": "yx"}),
        (ValueError, "only padding_mode='constant' uses it", {"fill": 1.0}),
        (ValueError, "cubic_coeff_a must be a finite", {"cubic_coeff_a": torch.nan}),
        (
            RuntimeError,
            "each of the 3 channels, but got 2",
            {"padding_mode": "constant", "fill": [1, 2]},
        ),
        (RuntimeError, "each of the 3 channels, but got 2", {"fill": [0, 0]}),
        (NotImplementedError, "'bspline3' has no prefilter", {"mode": "bspline3"}),
        (TypeError, "prefilter must be a bool", {"prefilter": "no"}),
        (TypeError, "mode must be a str, but got int", {"mode": 1}),
        (TypeError, "padding_mode must be a str or a list", {"padding_mode": None}),
        (TypeError, "align_corners must be a bool, but got str", {"align_corners": "yes"}),
        (TypeError, "fill must be a real number", {"fill": 1j}),
        (TypeError, "cubic_coeff_a must be a real number", {"cubic_coeff_a": "a"}),
    ],
)
def test_bad_options(error, message, options):
    for function, coords in [(grid_sample, GRID), (warp_affine, THETA), (warp_flow, IMAGE[:, :2])]:
        with pytest.raises(error, match=message):
            function(IMAGE, coords, **options)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            TypeError,
            "input must be a Tensor, but got ndarray",
            lambda: grid_sample(IMAGE.numpy(), GRID),
        ),
        (TypeError, "grid must be a Tensor, but got NoneType", lambda: grid_sample(IMAGE, None)),
        (TypeError, "grid must be float16.* got long", lambda: grid_sample(IMAGE, GRID.long())),
        (
            TypeError,
            "input must be float16",
            lambda: grid_sample(IMAGE.to(torch.float8_e5m2), GRID),
        ),
        (TypeError, "bool input cannot be interpolated", lambda: grid_sample(IMAGE.bool(), GRID)),
        (TypeError, "must be a dense tensor", lambda: grid_sample(IMAGE.to_sparse(), GRID)),
        (TypeError, "values must be float16", lambda: splat(VALUES.int(), GRID, [4, 5])),
        (
            TypeError,
            "size must be a sequence of ints, but got float",
            lambda: resize(IMAGE, [2.5, 2]),
        ),
        (TypeError, "only mode='nearest' resizes", lambda: resize(IMAGE.byte(), [2, 2], "linear")),
        (
            ValueError,
            "fill must be finite",
            lambda: grid_sample(IMAGE.byte(), GRID, padding_mode="constant", fill=torch.nan),
        ),
        (
            ValueError,
            "coordinate_mode .* got 'x'",
            lambda: resize(IMAGE, [2, 2], coordinate_mode="x"),
        ),
        (NotImplementedError, "has no prefilter", lambda: resize(IMAGE, [2, 2], "bspline3")),
        (ValueError, "nearest_mode .* got 'x'", lambda: resize(IMAGE, [2, 2], nearest_mode="x")),
        (
            ValueError,
            "instruction set 'mmx' is not available",
            lambda: gridwarp.set_instruction_set("mmx"),
        ),
        (
            RuntimeError,
            r"1 to 3 spatial axes, but got \[4, 5\]",
            lambda: grid_sample(IMAGE[0, 0], GRID),
        ),
        (
            RuntimeError,
            r"grid must have shape \(N, \*points, 2\)",
            lambda: grid_sample(IMAGE, GRID[..., :1]),
        ),
        (RuntimeError, "at least one point axis", lambda: grid_sample(IMAGE, GRID[:, 0, 0])),
        (RuntimeError, "same batch size", lambda: grid_sample(IMAGE, GRID.repeat(2, 1, 1, 1))),
        (
            RuntimeError,
            "axis of input must have length at least 1",
            lambda: grid_sample(IMAGE[:, :, :0], GRID),
        ),
        (
            RuntimeError,
            "same device, but got cpu and meta",
            lambda: grid_sample(IMAGE, GRID.to("meta")),
        ),
        (
            RuntimeError,
            r"at most 2\^31 - 1",
            lambda: grid_sample(IMAGE[..., :1].expand(2, 3, 4, 2**31), GRID),
        ),
        (RuntimeError, r"at most 2\^31 - 1", lambda: resize(IMAGE, [2**31, 2])),
        (RuntimeError, "overflow", lambda: splat(VALUES, torch.zeros(2, 6, 7, 3), [2**31 - 1] * 3)),
        (
            RuntimeError,
            r"theta must have shape \(N, 2, 3\) or",
            lambda: warp_affine(IMAGE, THETA[:, :, :2]),
        ),
        (
            RuntimeError,
            "size must have one entry for each of the 2",
            lambda: warp_affine(IMAGE, THETA, IMAGE.shape),
        ),
        (
            RuntimeError,
            "size must have length at least 0",
            lambda: warp_affine(IMAGE, THETA, [-1, 2]),
        ),
        (RuntimeError, "flow must have shape", lambda: warp_flow(IMAGE, IMAGE[:, :2, :2])),
        (RuntimeError, "same point axes", lambda: splat(IMAGE, GRID, [4, 5])),
        (RuntimeError, r"size must be \(N, C, H, W\)", lambda: affine_grid(THETA, [4, 5])),
        (RuntimeError, "one matrix for each of the 3", lambda: affine_grid(THETA, [3, 1, 4, 5])),
        (
            RuntimeError,
            r"theta must have shape \(N, 3, 4\)",
            lambda: affine_grid(THETA, [2, 1, 4, 5, 6]),
        ),
        (RuntimeError, "size must have length at least 1", lambda: resize(IMAGE, [0, 2])),
        # The primitives can be called directly, or from a damaged saved program.
        (
            ValueError,
            "options must have 13 entries",
            lambda: ops._sample(IMAGE, GRID, [], [0], [-0.75]),
        ),
        (
            ValueError,
            "upgrade gridwarp",
            lambda: ops._sample(IMAGE, GRID, [], OPTIONS * 3, [-0.75]),
        ),
        (ValueError, "upgrade gridwarp", lambda: ops._resize(IMAGE, [2, 2], [1] * 20)),
        (
            ValueError,
            "unknown value 3",
            lambda: ops._sample(IMAGE, GRID, [], [0, 3, *OPTIONS[2:]], [-0.75]),
        ),
        (
            ValueError,
            "unknown value 9",
            lambda: ops._sample(IMAGE, GRID, [], [9, *OPTIONS[1:]], [-0.75]),
        ),
        (ValueError, "cubic_coeff_a", lambda: ops._sample(IMAGE, GRID, [], OPTIONS, [])),
        (
            RuntimeError,
            "grad must have shape",
            lambda: ops._sample_backward(IMAGE, IMAGE, GRID, OPTIONS, [-0.75], [True, True]),
        ),
    ],
)
def test_bad_calls(error, message, call):
    with pytest.raises(error, match=message):
        call()
