"""nnU-Net and its two libraries of augmentations give the same results under the patch."""

import random
from functools import partial

import blosc2
import numpy as np
import pytest
import torch
from batchgenerators.augmentations.utils import resize_segmentation
from nnunetv2.inference import export_prediction
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg

import gridwarp
from tests.support import medical_cases
from tests.support.command import GRIDWARP, printed_by
from tests.support.medical_cases import DATASET, brain, nnunet_augmentation
from tests.support.patch_cases import both_outcomes, counting, our_operators, rarely
from tests.support.scipy_cases import LAYOUTS, exact_prefilter, in_layout


def random_resampling(seed):
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    old, new = ([rng.choice([1, *[rng.randint(2, 20)] * 5]) for _ in "zyx"] for _ in "ab")
    new = [rng.choice([n, 2 * n, max(n // 2, 1), m, m]) for n, m in zip(old, new, strict=True)]
    is_seg = rng.random() < 0.5
    shape = rarely(rng, [rng.randint(1, 2), *old], old)
    data = generator.integers(-1, 3, shape) if is_seg else generator.normal(size=shape).clip(-1, 1)
    dtypes = ["i1", "i2", "f4", "i8"] if is_seg else ["f2", "f4", "f4", "f8"]
    data = data.astype(rarely(rng, rng.choice(dtypes), "u1", "?"))
    if data.dtype.kind == "f":
        data.flat[0] = rarely(rng, 0, 0.5, np.nan)
    order = rarely(rng, 1 if is_seg else rng.choice([1, 3]), 0, 3, 9)
    separates = rng.random() < 0.5
    axis = rarely(rng, rng.randrange(3) if separates else None, None, 0)
    return partial(
        resample_data_or_seg, in_layout(data, rng.choice(LAYOUTS)), new, is_seg, axis, order,
        separates, rarely(rng, 0, 1),
    )  # fmt: skip


def assert_differ_only_at_ties(call, expected, actual):
    """Cubic votes are left to nnU-Net, and the last bit of the patched SciPy decides their ties."""
    labels, size, _, *rest = call.args
    margins = np.zeros(expected.shape)
    for label in np.unique(labels):
        votes = resample_data_or_seg(np.float64(labels == label), size, False, *rest)
        margins += votes * (np.float64(expected == label) - (actual == label))
    np.testing.assert_allclose(margins, 0, atol=1e-13)
    assert np.isin(actual[actual != expected], labels).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_resamplings_valid_or_not():
    with counting() as counts, exact_prefilter():
        for seed in range(1000):
            call = random_resampling(seed)
            if (results := both_outcomes(call)) is None:
                continue
            looks = [(a.dtype, a.shape, a.strides, a.flags.owndata) for a in results]
            assert looks[0] == looks[1], seed
            if call.args[2] and call.args[4] == 3 and not np.array_equal(*results, equal_nan=True):
                assert_differ_only_at_ties(call, *results)
                continue
            is_blend = results[0].dtype.kind == "f" and not call.args[2]
            eps = np.finfo(results[0].dtype).eps if is_blend else 0
            # SciPy's patch spreads NaN less far.
            expected, actual = np.float64(results)[:, ~np.isnan(results[0])]
            # An integer image is left to nnU-Net, which truncates the last bit of SciPy's sum.
            atol = 1e-13 if is_blend or call.args[2] else 1
            np.testing.assert_allclose(actual, expected, eps, atol, err_msg=str(seed))
    assert counts["gridwarp::resize"] > 400 and counts["gridwarp::_scipy_separable"] > 400


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4", ">i2"])
@pytest.mark.parametrize("shape", [(30, 41), (9, 20, 14)], ids=str)
def test_resize_segmentation(shape, dtype):
    labels = np.random.default_rng(0).integers(4, size=shape).astype(dtype)
    for size in (np.multiply(shape, 2), [n // 2 for n in shape], [17] * len(shape), [5]):
        call = partial(resize_segmentation, labels, size, 1)
        if results := both_outcomes(call):
            np.testing.assert_array_equal(*results, strict=True)
            with gridwarp.patch():
                assert "resize" in our_operators(call) or dtype == ">i2"


@pytest.mark.parametrize("spacing", [(2, 2, 2), (8, 2, 2)], ids=str)
@pytest.mark.parametrize("keeps_probabilities", [False, True])
def test_the_export_of_a_prediction(spacing, keeps_probabilities):
    labels = brain(2)[1][:: spacing[0] // 2]
    plans, configuration = medical_cases.nnunet_plans([2.6, 2.3, 2.3])
    properties = {
        "spacing": spacing,
        "shape_before_cropping": labels.shape,
        "shape_after_cropping_and_before_resampling": labels.shape,
        "bbox_used_for_cropping": [[0, length] for length in labels.shape],
    }
    export = partial(
        export_prediction.convert_predicted_logits_to_segmentation_with_correct_shape,
        medical_cases.logits_of(labels, (73, 100, 86)), plans, configuration,
        plans.get_label_manager(DATASET), properties, keeps_probabilities, 2,
    )  # fmt: skip
    expected, actual = both_outcomes(export)
    if keeps_probabilities:
        np.testing.assert_allclose(actual[1], expected[1], atol=2e-3)
        expected, actual = expected[0], actual[0]
    assert (actual != expected).sum() == 0
    with gridwarp.patch():
        assert ("resize_argmax" in our_operators(export)) != keeps_probabilities


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_best_label_is_the_first_maximum_or_nan(dtype):
    scores = (
        np.random.default_rng(0).choice([0, 1, 2, 2, np.inf, np.nan], (14, 19, 5, 6)).astype(dtype)
    )
    manager = medical_cases.nnunet_plans([1] * 3)[0].get_label_manager(DATASET)
    for given in (scores, np.nan_to_num(scores)[..., ::-1], scores[1:]):
        if results := both_outcomes(partial(manager.convert_logits_to_segmentation, given)):
            np.testing.assert_array_equal(*results, strict=True)


@pytest.mark.parametrize("border", ["zeros", "constant", "border", "reflection"])
@pytest.mark.parametrize("rank", [2, 3])
def test_the_training_augmentation(border, rank):
    scan, labels = (array[40] if rank == 2 else array for array in brain(2))
    options = {"border_mode_seg": border, "padding_value_seg": -1.0, "p_elastic_deform": 0.5}
    for seed in range(3):
        augment = nnunet_augmentation(scan, labels, [96, 80, 72][-rank:], seed, **options)
        (image, expected), (ours, actual) = both_outcomes(augment)
        torch.testing.assert_close(ours, image, rtol=0, atol=5e-3)
        assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
        # The original rounds its votes to half precision, which ties those within 1 in 2000.
        assert (actual != expected).float().mean() < 3e-4
    with gridwarp.patch():
        assert ("_sample_like" in our_operators(augment)) == (border != "reflection")


@pytest.mark.parametrize("border", ["zeros", "border"])
@pytest.mark.parametrize("size", [(16, 16), (17, 19), (5, 9, 11)], ids=str)
def test_the_augmentations_exact_ties(border, size):
    labels = np.random.default_rng(0).integers(4, size=(16,) * len(size))
    options = {"p_rotation": 0, "scaling": 1.0, "border_mode_seg": border}
    augment = nnunet_augmentation(np.float32(labels), labels, size, **options)
    (_, expected), (_, actual) = both_outcomes(augment)
    assert torch.equal(actual, expected)


# Each process of the command runs this, and says so if it has called our label kernel.
START_UP = """
import multiprocessing, sys

def watch(frame, event, argument):
    if frame.f_code.co_name == "_vote" and "gridwarp" in frame.f_code.co_filename:
        print("gridwarp voted in", multiprocessing.current_process().name, flush=True)

sys.settrace(watch)
"""


def test_its_commands_plan_and_preprocess_the_same_files(tmp_path):
    medical_cases.write_nnunet_dataset(tmp_path / "raw", step=2)
    (tmp_path / "sitecustomize.py").write_text(START_UP)

    def preprocess(name, *prefix, **variables):
        folders = {"raw": "raw", "preprocessed": name, "results": "none"}
        variables |= {f"nnUNet_{kind}": tmp_path / path for kind, path in folders.items()}
        command = GRIDWARP.with_name("nnUNetv2_plan_and_preprocess")
        arguments = ["-d", "1", "-c", "3d_fullres", "-np", "2", "-npfp", "1"]
        printed = printed_by(*prefix, command, *arguments, **variables)
        plans = {path.name: path.read_text() for path in (tmp_path / name).rglob("*.json")}
        arrays = [blosc2.open(path)[:] for path in sorted((tmp_path / name).rglob("*.b2nd"))]
        return printed, plans, arrays

    _, expected_plans, expected = preprocess("plain")
    printed, plans, actual = preprocess("patched", GRIDWARP, "run", PYTHONPATH=tmp_path)
    assert "gridwarp voted in SpawnPoolWorker" in printed
    assert plans == expected_plans and len(expected) == 6
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-7, atol=1e-12, strict=True)
