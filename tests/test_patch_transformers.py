"""The patch on a mock of transformers. tests/peers has the real models."""

import importlib
import pickle
import sys

import pytest
import torch
from torch.testing import assert_close

import gridwarp
from attention_cases import attention_case

MODEL = """
import torch

class MultiScaleDeformableAttention(torch.nn.Module):
    def forward(self, value, value_spatial_shapes, value_spatial_shapes_list, level_start_index,
                sampling_locations, attention_weights, im2col_step):
        return "theirs"

def multi_scale_deformable_attention(value, value_spatial_shapes, sampling_locations,
                                     attention_weights):
    return "theirs"

def multi_scale_deformable_attention_v2(value, value_spatial_shapes, sampling_locations,
                                        attention_weights, num_points_list, method="default"):
    return "theirs"
"""
NAME = "transformers.models.mock.modeling_mock"
SHAPES, POINTS = [(3, 4), (2, 2)], [2, 2]


@pytest.fixture
def load(tmp_path, monkeypatch):
    folder = tmp_path / "transformers/models/mock"
    folder.mkdir(parents=True)
    (tmp_path / "transformers/__init__.py").touch()
    (folder / "modeling_mock.py").write_text(MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    packages = [NAME.rsplit(".", depth)[0] for depth in range(4)]
    for name in packages:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield lambda: importlib.import_module(NAME)
    for name in packages:
        sys.modules.pop(name, None)


@pytest.fixture
def case():
    return attention_case(SHAPES, POINTS)


def calls_of(module, case):
    """They keep the functions themselves, as some layers do."""
    value, locations, weights = case.tensors
    by_level = locations.unflatten(3, (2, 2)), weights.unflatten(3, (2, 2))
    layer, shapes = module.MultiScaleDeformableAttention(), torch.tensor(SHAPES)
    first, second = (
        module.multi_scale_deformable_attention,
        module.multi_scale_deformable_attention_v2,
    )
    return [
        lambda: layer(value, shapes, SHAPES, None, *by_level, 64),
        lambda: first(value, shapes, by_level[0], attention_weights=by_level[1]),
        lambda: second(value, SHAPES, locations, weights, POINTS),
    ]


def assert_ours(calls, case):
    expected = gridwarp.deformable_attention(
        case.value, SHAPES, case.locations, case.weights, POINTS
    )
    for call in calls:
        assert_close(call(), expected)


def assert_theirs(calls):
    assert [call() for call in calls] == ["theirs"] * len(calls)


def test_a_model_built_before_the_patch(load, case):
    calls = calls_of(load(), case)
    with gridwarp.patch():
        assert_theirs(calls)
    with gridwarp.patch(transformers=True):
        assert_ours(calls, case)
    assert_theirs(calls)


def test_a_model_imported_under_the_patch(load, case):
    finders = list(sys.meta_path)
    with gridwarp.patch(transformers=True):
        assert "transformers" not in sys.modules
        calls = calls_of(load(), case)
        assert_ours(calls, case)
    assert_theirs(calls)
    assert sys.meta_path == finders


def test_an_inner_block_leaves_the_outer_one_on(load, case):
    with gridwarp.patch(transformers=True):
        with gridwarp.patch(transformers=True):
            calls = calls_of(load(), case)
        assert_ours(calls, case)
    assert_theirs(calls)


def test_what_is_left_to_their_code(load, case):
    function = load().multi_scale_deformable_attention_v2
    value, locations, weights = case.tensors
    with gridwarp.patch(transformers=True):
        assert_theirs(
            [
                lambda: function(value, SHAPES, locations, weights, POINTS, "discrete"),
                lambda: function(value, SHAPES, locations, weights, POINTS, method="discrete"),
                lambda: function(value.to("meta"), SHAPES, locations, weights, POINTS),
            ]
        )


def test_a_pickle_made_under_the_patch_does_not_need_it(load):
    module = load()
    with gridwarp.patch(transformers=True):
        stored = pickle.dumps(module.multi_scale_deformable_attention_v2)
    assert b"gridwarp" not in stored
    assert pickle.loads(stored) is module.multi_scale_deformable_attention_v2


def test_patched_code_compiles(load, case):
    layer, _, function = calls_of(load(), case)
    with gridwarp.patch(transformers=True):
        assert_ours(
            [
                torch.compile(call, backend="aot_eager", fullgraph=True)
                for call in (layer, function)
            ],
            case,
        )
