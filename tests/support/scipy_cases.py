"""Random calls of scipy.ndimage's interpolation, and their check against SciPy itself."""

import random
import warnings
from dataclasses import dataclass
from unittest import mock

import numpy as np
from scipy import ndimage

from gridwarp.compat import scipy as ours
from tests.support import reference

FUNCTIONS = [name for name in ours.__all__ if not name.startswith("gaussian")]
MODES = ["constant", "grid-constant", "nearest", "mirror", "reflect", "grid-mirror", "wrap"]
MODES += ["grid-wrap"]
DTYPES = ["f4", "f8", "c8", "c16", "?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]
LAYOUTS = ["c", "fortran", "permuted", "backwards", "strided", "read_only", "big_endian", "field"]


def in_layout(array, layout):
    """The same values in other memory."""
    if layout == "fortran":
        return np.asfortranarray(array)
    if layout == "permuted":
        return np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0)
    if layout == "backwards":
        axes = tuple(range((array.size + 1) % 2 % array.ndim, array.ndim, 1 + array.size % 3 // 2))
        return np.flip(np.flip(array, axes).copy(), axes)
    if layout == "strided":
        return np.stack([array, array], -1)[..., 1]
    if layout == "read_only":
        return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
    if layout == "big_endian":
        return array.astype(array.dtype.newbyteorder())
    if layout == "field":
        records = np.zeros(array.shape, [("byte", "u1"), ("value", array.dtype)])
        records["value"] = array
        return records["value"]
    return array


def exact_filter1d(input, order, axis, output, mode, stock=ndimage.spline_filter1d):
    """SciPy before 1.18 starts `reflect` wrongly on short axes, so that is solved densely."""
    if mode not in ("reflect", "grid-mirror", "nearest"):
        return stock(input, order, axis, output, mode)
    matrix = reference.prefilter_matrix(input.shape[axis], f"bspline{order}", "reflection", False)
    output[...] = np.moveaxis(np.tensordot(matrix.numpy(), input, (1, axis)), 0, axis)
    return output


def exact_prefilter():
    return mock.patch.object(ndimage._interpolation, "spline_filter1d", exact_filter1d)


@dataclass
class Call:
    function: str
    input: np.ndarray
    arguments: tuple
    options: dict

    def __repr__(self):
        shown = [np.shape(a) if np.size(a) > 16 else a for a in self.arguments]
        input = (self.input.shape, self.input.strides, self.input.dtype)
        return f"{self.function}({input}, {shown}, {self.options})"

    def run(self, module, **options):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*grid_mode")
            function = getattr(module, self.function)
            return function(self.input, *self.arguments, **self.options | options)

    def expected(self, **options):
        with exact_prefilter():
            return self.run(ndimage, **options)

    def check(self, actual):
        expected = self.expected()
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.flags.c_contiguous
        kind = expected.dtype.kind
        exact = self.expected(output="c16" if kind == "c" else "f8")
        finite = np.abs(exact[np.isfinite(exact)])
        scale = max(np.abs(self.input.astype(complex)).max(), finite.max(initial=1))
        if kind in "fc":
            precision = 1e-5 if np.finfo(expected.dtype).bits == 32 else 1e-12
            np.testing.assert_allclose(actual, expected, rtol=0, atol=precision * scale)
            return
        # SciPy's own last bit decides a result that lies on a rounding step. Linear has none.
        step = np.abs(exact) - 1 if kind == "b" else exact - np.floor(exact) - 0.5
        on_a_step = np.abs(step) < 1e-12 * scale
        is_exact = self.options["order"] <= 1 and self.positions_are_halves()
        decided = ~on_a_step | is_exact
        if kind == "b":
            # It casts to a byte, which C leaves undefined for negative values.
            decided &= (exact > -0.9) & (exact < 255)
        np.testing.assert_array_equal(actual[decided], expected[decided])

    def positions_are_halves(self):
        numbers = np.concatenate([np.ravel(a) for a in self.arguments])
        return self.function in ("map_coordinates", "shift") and not (2 * numbers % 1).any()


def random_array(generator, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "fc":
        real, imag = generator.normal(size=(2, *shape))
        return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return generator.integers(max(low, -(2**33)), min(high, 2**33), shape, endpoint=True).astype(
        dtype
    )


def random_offsets(rng, generator, lengths, shape):
    """Near the image or far from it, and often at halves, where ties and edges are."""
    reach = rng.choice([0.3, 0.3, 3, 1000]) * (np.reshape(lengths, (-1, *[1] * len(shape))) + 2)
    offsets = reach * generator.uniform(-1, 1, (len(lengths), *shape))
    return np.round(2 * offsets) / 2 if rng.random() < 0.4 else offsets


def random_arguments(function, rng, generator, shape):
    rank = len(shape)
    if function == "map_coordinates":
        points = [rng.randint(1, 7) for _ in range(rng.randint(1, 3))]
        whole = np.stack([generator.integers(0, n, points) for n in shape])
        coordinates = whole + random_offsets(rng, generator, shape, points)
        coordinates = coordinates.astype(rng.choice(["f8", "f8", "f4", "i8"]))
        return (in_layout(coordinates, rng.choice(LAYOUTS)),), {}
    offset = random_offsets(rng, generator, shape, ())
    if function == "shift":
        return (rng.choice([offset, offset * (generator.random(rank) < 0.5), offset[0]]),), {}
    if function == "zoom":
        factors = [
            rng.choice([1, 2, 0.5, rng.uniform(0.1, 0.4), rng.uniform(0.6, 2.5)]) for _ in shape
        ]
        return (rng.choice([factors, factors[0]]),), {"grid_mode": rng.random() < 0.5}
    if function == "rotate":
        angle = rng.choice([90, -180, 45, -135, 30, *[rng.uniform(-400, 400)] * 5])
        return (angle,), {"axes": rng.sample(range(-rank, 0), 2), "reshape": rng.random() < 0.5}
    if function == "spline_filter":
        return (), {}
    size = [rng.randint(1, 9) for _ in shape]
    scales = generator.choice([1, -1, 0.5, rng.uniform(0.3, 2)], rank)
    full = np.diag(scales) + 0.3 * generator.normal(size=(rank, rank))
    forms = [scales, np.diag(scales)]
    if rank <= 3:
        forms += [full, full, np.column_stack([full, offset]), full[:, : max(rank - 1, 1)]]
    matrix = rng.choice(forms)
    return (matrix, offset), {"output_shape": tuple(size[: matrix.shape[-1]])}


def random_call(seed, functions=FUNCTIONS, dtypes=(*DTYPES, "f4", "f4", "f8", "f8", "f8")):
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    function = rng.choice(functions)
    rank = rng.randint(2 if function == "rotate" else 1, 3 if function == "map_coordinates" else 5)
    longest = (90, 40, 14, 7, 5)[rank - 1]
    shape = [rng.choice([1, 2, 3, *[rng.randint(3, longest)] * 4]) for _ in range(rank)]
    input = in_layout(random_array(generator, shape, rng.choice(dtypes)), rng.choice(LAYOUTS))
    arguments, options = random_arguments(function, rng, generator, shape)
    # SciPy's own work grows as the fifth power of an order, and of its margins.
    options |= {"order": rng.randint(0, 5 if rank < 5 else 2), "mode": rng.choice(MODES)}
    is_complex = input.dtype.kind == "c"
    if function == "spline_filter":
        output = rng.choice(["c8", "c16"] if is_complex else ["f4", "f8"])
        return Call(function, input, (), options | {"order": rng.randint(2, 5), "output": output})
    options["cval"] = rng.choice([0.0, 2.5, -3.5, 1 - 2j if is_complex else 100.0])
    needs_margins = options["mode"] in ("nearest", "grid-constant")
    options["prefilter"] = rng.random() < 0.8 and not (rank == 5 and needs_margins)
    if rng.random() < 0.3:
        options["output"] = np.dtype(rng.choice([t for t in DTYPES if ("c" in t) == is_complex]))
    return Call(function, input, arguments, options)
