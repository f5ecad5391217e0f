"""The patch on a mock of transformers. tests/peers has the real models."""

import importlib
import pickle
import sys

import pytest
import torch
from torch.testing import assert_close

import gridwarp
from tests.support.attention_cases import attention_case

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
LAZY_VERSION = """
def __getattr__(name):
    if name != "__version__":
        raise AttributeError(name)
    return "5.0.0"
"""
NAME = "transformers.models.mock.modeling_mock"
SHAPES, POINTS = [(3, 4), (2, 2)], [2, 2]


@pytest.fixture
def load(tmp_path, monkeypatch):
    folder = tmp_path / "transformers/models/mock"
    folder.mkdir(parents=True)
    (tmp_path / "transformers/__init__.py").write_text(LAZY_VERSION)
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
    with gridwarp.patch(transformers=False):
        assert_theirs(calls)
    with gridwarp.patch():
        assert_ours(calls, case)
    assert_theirs(calls)


def test_a_model_imported_under_the_patch(load, case):
    finders = list(sys.meta_path)
    with gridwarp.patch():
        assert "transformers" not in sys.modules
        calls = calls_of(load(), case)
        assert_ours(calls, case)
    assert_theirs(calls)
    assert sys.meta_path == finders


def test_an_inner_block_leaves_the_outer_one_on(load, case):
    with gridwarp.patch():
        with gridwarp.patch():
            calls = calls_of(load(), case)
        assert_ours(calls, case)
    assert_theirs(calls)


def test_what_is_left_to_their_code(load, case):
    function = load().multi_scale_deformable_attention_v2
    value, locations, weights = case.tensors
    with gridwarp.patch():
        assert_theirs(
            [
                lambda: function(value, SHAPES, locations, weights, POINTS, "discrete"),
                lambda: function(value, SHAPES, locations, weights, POINTS, method="discrete"),
                lambda: function(value.to("meta"), SHAPES, locations, weights, POINTS),
                lambda: function(value, SHAPES, locations.double(), weights.half(), POINTS),
                lambda: function(value, SHAPES, locations * torch.inf, weights, POINTS),
                lambda: function(value, SHAPES[:1], locations, weights, POINTS),
            ]
        )


def test_an_unknown_version_is_left_alone(load, case, monkeypatch):
    calls = calls_of(load(), case)
    monkeypatch.setattr(sys.modules["transformers"], "__version__", "6.0.0")
    with gridwarp.patch():
        assert_theirs(calls)


def test_a_layer_that_another_library_has_wrapped(load, case):
    """As `kernels` does under transformers 4.52."""
    module = load()
    theirs = module.MultiScaleDeformableAttention.forward
    module.MultiScaleDeformableAttention.forward = lambda self, x, *rest: theirs(self, x, *rest)
    layer, *functions = calls_of(module, case)
    with gridwarp.patch():
        assert_theirs([layer])
        assert_ours(functions, case)


def test_a_pickle_made_under_the_patch_does_not_need_it(load):
    module = load()
    with gridwarp.patch():
        stored = pickle.dumps(module.multi_scale_deformable_attention_v2)
    assert b"gridwarp" not in stored
    assert pickle.loads(stored) is module.multi_scale_deformable_attention_v2


def test_patched_code_compiles(load, case):
    layer, _, function = calls_of(load(), case)
    with gridwarp.patch():
        assert_ours(
            [
                torch.compile(call, backend="aot_eager", fullgraph=True)
                for call in (layer, function)
            ],
            case,
        )


def test_compiled_code_shows_a_location_that_is_nan(load, case):
    case.locations[0, 0, 0, 0, 0] = torch.nan
    function = calls_of(load(), case)[2]
    with gridwarp.patch():
        result = torch.compile(function, backend="aot_eager", fullgraph=True)()
    assert result.isnan().nonzero().tolist() == [[0, 0, d] for d in range(case.value.shape[3])]
