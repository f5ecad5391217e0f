"""grid_sample's direct call, which must be indistinguishable from the one through torch.ops."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import gridwarp
from gridwarp._loader import eager_grid_sample
from tests.support.cases import random_case

DEFAULTS = ("bilinear", "zeros", None, False, "xy", 0.0, -0.75, False, True)
DEFAULTS += ("round_half_even", "all")


def tensors():
    return torch.randn(1, 2, 4, 5), torch.rand(1, 3, 3, 2)


def test_each_argument_reaches_its_place(device):
    cases = (random_case(seed, budget=2_000) for seed in range(120))
    for case in (case for case in cases if case.function == "grid_sample"):
        options = {**case.options, "padding_mode": "constant", "fill": 1.5}
        arguments = (case.input.to(device), case.coords.to(device), *options.values())
        direct, expected = eager_grid_sample(*arguments), torch.ops.gridwarp.grid_sample(*arguments)
        assert torch.equal(direct, expected) and direct.stride() == expected.stride()


def test_a_parameter_is_plain():
    image, grid = tensors()
    assert eager_grid_sample(torch.nn.Parameter(image), grid, *DEFAULTS).requires_grad


@pytest.mark.parametrize("place", range(2 + len(DEFAULTS)))
def test_any_other_type_is_declined(place):
    arguments = [*tensors(), *DEFAULTS]
    arguments[place] = object()
    assert eager_grid_sample(*arguments) is None


@pytest.mark.parametrize("place", range(2))
def test_a_subclass_is_kept(place):
    class Marked(torch.Tensor):
        pass

    arguments = list(tensors())
    arguments[place] = arguments[place].as_subclass(Marked)
    assert type(gridwarp.grid_sample(*arguments)) is Marked


def test_modes_and_the_profiler_see_the_call():
    seen = []

    def note(self, function, types, args=(), kwargs=None):
        seen.append(str(function))
        return function(*args, **(kwargs or {}))

    arguments = tensors()
    with type("Functions", (TorchFunctionMode,), {"__torch_function__": note})():
        gridwarp.grid_sample(*arguments)
    with type("Dispatches", (TorchDispatchMode,), {"__torch_dispatch__": note})():
        gridwarp.grid_sample(*arguments)
    assert seen == ["gridwarp.grid_sample", "gridwarp._sample.default"]
    with torch.profiler.profile() as profile:
        gridwarp.grid_sample(*arguments)
    assert "gridwarp::grid_sample" in {event.name for event in profile.events()}
