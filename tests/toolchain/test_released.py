"""What users stored with a release still opens, and gives the values that it gave then."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import gridwarp
from tests.support.project import needs_torchscript

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCHEMAS = [
    torch._C.parse_schema(line) for line in (FIXTURES / "schemas.txt").read_text().splitlines()
]


@needs_torchscript
def test_a_torchscript_program():
    program = torch.jit.load(FIXTURES / "every_operator.pt")
    image = program.image.clone().requires_grad_()
    output = program(image)
    assert_close(output, program.expected)
    assert_close(torch.autograd.grad(output.sum(), image)[0], program.expected_grad)


@needs_torchscript
def test_a_torchscript_program_of_format_2():
    program = torch.jit.load(FIXTURES / "scripted_2.pt")
    assert_close(program(*program.inputs), program.expected, check_stride=True)


@pytest.mark.parametrize("name", ["decomposed", "exported_2", "decomposed_2"])
def test_an_exported_program(name):
    program = torch.export.load(FIXTURES / f"{name}.pt2")
    inputs, _ = program.example_inputs
    assert_close(program.module()(*inputs), torch.load(FIXTURES / f"{name}.pt"))


def test_pickled_functions_modules_and_patches():
    saved = torch.load(FIXTURES / "pickles_2.pt", weights_only=False)
    assert saved["functions"] == {name: getattr(gridwarp, name) for name in saved["functions"]}
    for function, arguments, expected in saved["calls"]:
        assert_close(function(*arguments), expected, check_stride=True)
    assert "scipy" in saved["patch"].options


@pytest.mark.parametrize("scripted", [False, pytest.param(True, marks=needs_torchscript)])
def test_pickled_modules(scripted):
    saved = torch.load(FIXTURES / "modules.pt", weights_only=False)
    assert len({type(module) for module in saved["model"].values()}) == 3
    for name, (arguments, expected) in saved["calls"].items():
        module = torch.jit.script(saved["model"][name]) if scripted else saved["model"][name]
        assert_close(module(*arguments), expected, check_stride=True)


def described(arguments):
    return [(a.name, str(a.real_type), a.N, a.default_value) for a in arguments]


@pytest.mark.parametrize("old", SCHEMAS, ids=lambda schema: schema.name)
def test_a_schema_only_gains_defaulted_arguments(old):
    new = getattr(torch.ops.gridwarp, old.name.split("::")[1]).default._schema
    count = len(old.arguments)
    assert described(new.arguments[:count] + new.returns) == described(old.arguments + old.returns)
    assert all(argument.has_default_value() for argument in new.arguments[count:])
