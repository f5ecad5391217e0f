"""compat.simpleitk and its target against SimpleITK, and TorchIO under the patch."""

import random
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.stats import special_ortho_group

import gridwarp
from gridwarp.compat.simpleitk import Resample
from tests.support.medical_cases import brain, torchio_pipeline
from tests.support.patch_cases import both_outcomes, counting, our_operators, rarely

DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
PICKERS = [sitk.sitkNearestNeighbor, sitk.sitkLabelLinear]
BLENDERS = [sitk.sitkLinear] * 3 + [getattr(sitk, f"sitkBSpline{k}") for k in (2, 3, 4, 5)]
array_of = sitk.GetArrayFromImage


def random_direction(rng, rank, is_oblique):
    if is_oblique:
        return special_ortho_group.rvs(rank, random_state=rng.randrange(2**31))
    return np.eye(rank)[rng.sample(range(rank), rank) if rng.random() < 0.3 else slice(None)] * [
        rng.choice([1, 1, -1]) for _ in range(rank)
    ]


def random_transform(rng, image, kind):
    rank, generator = image.GetDimension(), np.random.default_rng(rng.randrange(2**31))
    centre = image.TransformContinuousIndexToPhysicalPoint([n / 2 for n in image.GetSize()])
    if kind == "identity":
        return sitk.Transform()
    if kind == "shift":
        steps = generator.integers(-3, 4, rank) / 2 * image.GetSpacing()
        return sitk.TranslationTransform(rank, steps.tolist())
    if kind == "affine":
        matrix = np.eye(rank) + generator.normal(0, 0.2, (rank, rank))
        return sitk.AffineTransform(matrix.ravel(), generator.normal(size=rank), centre)
    if kind == "spline":
        transform = sitk.BSplineTransformInitializer(
            image, [3, 2, 4][:rank], rng.choice([1, 2, 3, 3])
        )
        transform.SetParameters(
            generator.normal(0, 1.5, transform.GetNumberOfParameters()).tolist()
        )
        return transform
    if kind == "field":
        field = sitk.GetImageFromArray(generator.normal(size=(*[7] * rank, rank)), isVector=True)
        field.SetOrigin(np.add(image.GetOrigin(), 0.013))
        field.SetSpacing([2.3 * step for step in image.GetSpacing()])
        field.SetDirection(image.GetDirection())
        return sitk.DisplacementFieldTransform(field)
    parts = rng.choices(["affine", "spline", "field"], k=rng.randint(2, 3))
    return sitk.CompositeTransform([random_transform(rng, image, part) for part in parts])


def random_call(seed):
    """The arguments of Resample. Round spacings and half steps put whole planes on ties."""
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    rank, components = rng.choice([2, 3, 3]), rng.choice([[], [], [], [3]])
    shape = [rng.choice([1, 2, *[rng.randint(5, 20)] * 6]) for _ in range(rank)]
    interpolator = rng.choice(PICKERS * 2 + BLENDERS)
    values = generator.integers(4, size=shape + components) * rng.choice([1, 31])
    image = sitk.GetImageFromArray(values.astype(rng.choice(DTYPES)), bool(components))
    direction = random_direction(rng, rank, rng.random() < 0.3)
    image.SetDirection(direction.ravel())
    image.SetSpacing([rng.choice([1, 0.7, 2.5]) for _ in shape])
    image.SetOrigin([rng.choice([0, -90.3, 17]) for _ in shape])
    kind = rng.choice(["identity", "identity", "shift", "affine", "spline", "field", "composite"])
    start = [rng.choice([0, -0.5, 0.5, -1.25]) for _ in shape]
    name = "Vector" * len(components) + rng.choice(["UInt8", "Int8", "Int32", "Float32", "Float64"])
    return image, {
        "size": [rng.randint(1, 24) for _ in shape],
        "transform": random_transform(rng, image, kind),
        "interpolator": interpolator,
        "outputOrigin": image.TransformContinuousIndexToPhysicalPoint(start),
        "outputSpacing": [step * rng.choice([1, 1.5, 0.5, 0.83]) for step in image.GetSpacing()],
        "outputDirection": rarely(rng, direction, random_direction(rng, rank, True)).ravel(),
        "defaultPixelValue": rng.choice([0, 0, 5, 2.7]),
        "outputPixelType": rng.choice([sitk.sitkUnknown] * 2 + [getattr(sitk, f"sitk{name}")]),
        "useNearestNeighborExtrapolator": rng.random() < 0.15,
    }


def looks(image):
    geometry = image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    return type(image), image.GetPixelID(), image.GetMetaDataKeys(), *geometry


def assert_alike(actual, expected, image, options):
    assert looks(actual) == looks(expected)
    actual, expected = array_of(actual), array_of(expected)
    if options["interpolator"] == sitk.sitkNearestNeighbor:
        return np.testing.assert_array_equal(actual, expected)
    if options["interpolator"] == sitk.sitkLabelLinear:
        is_tied = tied_votes(image, options)
        return np.testing.assert_array_equal(actual[~is_tied], expected[~is_tied])
    # ITK ends the first sum of its prefilter at 1e-10 of the data.
    if actual.dtype.kind == "f":
        return np.testing.assert_allclose(actual, expected, 2 * np.finfo(actual.dtype).eps, 1e-7)
    # ITK truncates a sum that lies just below a whole number.
    exact = array_of(sitk.Resample(image, **options | as_doubles(image)))
    is_clear = abs(exact - exact.round()) > 1e-7
    np.testing.assert_array_equal(actual[is_clear], expected[is_clear])
    assert abs(actual.astype(float) - expected).max() <= 1


def as_doubles(image):
    is_vector = image.GetNumberOfComponentsPerPixel() > 1
    return {"outputPixelType": sitk.sitkVectorFloat64 if is_vector else sitk.sitkFloat64}


def tied_votes(image, options):
    """Where the two best labels are within rounding of each other."""
    options = (
        options | as_doubles(image) | {"interpolator": sitk.sitkLinear, "defaultPixelValue": 0}
    )
    scores = []
    for label in [*np.unique(array_of(image)), -1]:
        mask = np.float64(array_of(image) == label)
        mask = sitk.GetImageFromArray(mask, image.GetNumberOfComponentsPerPixel() > 1)
        mask.CopyInformation(image)
        scores.append(array_of(sitk.Resample(mask, **options)))
    second, best = np.sort(scores, 0)[-2:]
    return (best - second < 1e-12) & (best > 0)


def test_random_calls():
    taken = 0
    for seed in range(1500):
        image, options = random_call(seed)
        call = partial(sitk.Resample, image, **options)
        expected, actual = both_outcomes(call)
        direct = Resample(image, **options)
        assert looks(direct) == looks(expected)
        with gridwarp.patch():
            if "_sample_like" in our_operators(call):
                taken += 1
                assert_alike(actual, expected, image, options)
                np.testing.assert_array_equal(array_of(direct), array_of(actual))
    assert taken > 850


@pytest.mark.parametrize("interpolator", PICKERS)
@pytest.mark.parametrize(("before", "after"), [(1, 2), (1, 1.5), (0.7, 1.4), (0.9, 0.45)])
def test_planes_on_ties_have_itks_labels(interpolator, before, after):
    image = sitk.GetImageFromArray(brain(2)[1])
    image.SetSpacing([before] * 3)
    image.SetOrigin([-90.1, 3.3, 0])
    # In the first two axes alone, where the weights of a tie are exact.
    origin = image.TransformContinuousIndexToPhysicalPoint([0.5, 0.5 * (after > before), 0])
    arguments = [60, 70, 80], sitk.Transform(), interpolator, origin, [after, after, before]
    actual, expected = (array_of(f(image, *arguments)) for f in (Resample, sitk.Resample))
    assert (actual != expected).mean() <= (interpolator == sitk.sitkLabelLinear) * 1e-4


@pytest.mark.parametrize("interpolator", sorted({*PICKERS, *BLENDERS}))
@pytest.mark.parametrize("dtype", DTYPES[:-1])
def test_a_flat_mask_stays_flat(interpolator, dtype):
    image = sitk.GetImageFromArray(np.full((9, 30, 31), 7, dtype))
    turn = sitk.Euler3DTransform((15, 15, 4), 0.1, 0.2, 0.3)
    assert set(array_of(Resample(image, turn, interpolator, 1)).flat) == {1, 7}


def test_the_three_signatures():
    image, like = sitk.GetImageFromArray(brain(2)[0][40]), sitk.Image([30, 40], sitk.sitkUInt8)
    like.SetSpacing([2.1, 1.9])
    shift, nearest = sitk.TranslationTransform(2, [3.3, 1.1]), sitk.sitkNearestNeighbor
    for arguments, keywords in [
        ((), {}),
        ((shift, nearest, 9, sitk.sitkInt16, True), {}),
        ((like, shift, nearest), {"defaultPixelValue": 9}),
        ((shift, nearest), {"referenceImage": like}),
        (([20, 30], shift, nearest, (1, 2), (3, 2), (0, 1, 1, 0)), {}),
        ((shift,), {"size": (20, 30), "interpolator": nearest}),
    ]:
        actual, expected = (f(image, *arguments, **keywords) for f in (Resample, sitk.Resample))
        assert looks(actual) == looks(expected)
        np.testing.assert_allclose(array_of(actual), array_of(expected), rtol=1e-7, atol=1e-10)


def nearest_field():
    field = sitk.GetImageFromArray(np.random.default_rng(0).random((4, 5, 2)), isVector=True)
    transform = sitk.DisplacementFieldTransform(field)
    transform.SetInterpolator(sitk.sitkNearestNeighbor)
    return transform


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        ("f4", {"interpolator": sitk.sitkLanczosWindowedSinc}, "sitkLanczosWindowedSinc"),
        ("c8", {}, "complex"),
        ("f4", {"outputPixelType": sitk.sitkVectorUInt8}, "to vector of 8-bit"),
        ("u1", {"defaultPixelValue": -1000}, "cannot hold the default"),
        ("f4", {"transform": nearest_field()}, "DisplacementFieldTransform"),
        ("f4", {"transform": sitk.AffineTransform(3)}, "the transform has 3"),
        ("f4", {"interpolator": sitk.sitkLabelLinear}, "whole"),
        ("f4", {"size": [0, 3]}, "have pixels"),
    ],
)
def test_what_is_refused_by_name_is_left_to_itk(dtype, options, message):
    image = sitk.GetImageFromArray((np.arange(20).reshape(4, 5) / 2).astype(dtype))
    with pytest.raises(RuntimeError, match=message):
        Resample(image, **options)
    if results := both_outcomes(partial(sitk.Resample, image, **options)):
        assert results[0].GetSize() == results[1].GetSize()
        assert 0 in results[0].GetSize() or np.array_equal(*map(array_of, results))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_pixel_that_is_not_finite_spreads_as_in_itk(value):
    image = sitk.GetImageFromArray(np.where(np.eye(5), value, 1).astype("f4"))
    np.testing.assert_array_equal(*map(array_of, both_outcomes(partial(sitk.Resample, image))))


def test_a_filter_keeps_its_callbacks():
    image, settings, ended = sitk.Image([4, 4], sitk.sitkUInt8), sitk.ResampleImageFilter(), []
    settings.SetReferenceImage(image)
    settings.AddCommand(sitk.sitkEndEvent, lambda: ended.append(True))
    with gridwarp.patch():
        settings.Execute(image1=image)
    assert ended


@pytest.mark.parametrize("spacing", [0.8, 2, (1.5, 1, 3)])
def test_torchio(spacing):
    run = torchio_pipeline(*brain(2), spacing, max_displacement=4)
    (scan, labels), (our_scan, our_labels) = both_outcomes(run)
    np.testing.assert_allclose(our_scan, scan, rtol=0, atol=1e-4)
    assert (our_labels != labels).sum() == 0
    with gridwarp.patch(), counting() as counts:
        run()
    assert counts["gridwarp::_sample_like"] >= 5
