"""Programs that leave Python: AOTInductor packages, and the C++ library."""

import re
import subprocess

import pytest
import torch
from torch.testing import assert_close

import gridwarp
from tests.support.calls import CALLS
from tests.support.cuda_build import copy_build
from tests.support.project import ROOT

# One worker runs them all, so that the library is built once.
pytestmark = pytest.mark.xdist_group("deployment")


class EveryOperator(torch.nn.Module):
    """One package holds them all, as each takes many seconds to compile."""

    def __init__(self):
        super().__init__()
        self.constants = [[t.detach() for t in call.tensors()] for call in CALLS]

    def forward(self, scale):
        results = [
            call.function(first * scale, *rest)
            for call, (first, *rest) in zip(CALLS, self.constants, strict=True)
        ]
        image, grid = (tensor * scale for tensor in self.constants[0])
        value, locations, weights = self.constants[-1]
        by_level = locations[:, :, :, None], weights[:, :, :, None]
        results += [
            gridwarp.grid_sample(image, grid),
            gridwarp.grid_sample(image, grid, "bspline3", "border"),
            gridwarp.grid_sample((9 * image).int(), grid, "label"),
            gridwarp.interpolate(image, [3, 4]),
            gridwarp.resize_argmax(image, [7, 3]),
            gridwarp.deformable_attention(value * scale, [(2, 7)], *by_level),
        ]
        return torch.cat([result.flatten().float() for result in results])


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    model, path = EveryOperator(), tmp_path_factory.mktemp("package") / "model.pt2"
    program = torch.export.export(model, (torch.ones(1),))
    return model, torch._inductor.aoti_compile_and_package(program, package_path=str(path))


def test_a_package_runs_in_python(packaged):
    model, path = packaged
    scale = torch.tensor([0.5])
    assert_close(torch._inductor.aoti_load_package(path)(scale), model(scale))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    def cmake(*arguments):
        subprocess.run(["cmake", *arguments], check=True)

    folder = tmp_path_factory.mktemp("cpp")
    library, prefix = folder / "library", folder / "prefix"
    copy_build(library)
    options = ["-DGRIDWARP_PYTHON=OFF", f"-DTORCH_ROOT={torch.__path__[0]}"]
    cmake("-GNinja", "-S", ROOT, "-B", library, *options)
    cmake("--build", library)
    cmake("--install", library, "--prefix", prefix)
    cmake("-GNinja", "-S", ROOT / "examples/cpp", "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", folder)
    return folder


def test_a_package_runs_in_cpp(packaged, programs):
    model, path = packaged
    printed = subprocess.check_output([programs / "run_package", path, "0.5"], text=True)
    assert_close(torch.tensor(list(map(float, printed.split()))), model(torch.tensor([0.5])))


def test_torchscript_and_the_header_without_python(programs):
    program, model = programs / "example", ROOT / "tests/fixtures/every_operator.pt"
    assert "match" in subprocess.check_output([program, model], text=True)
    assert "python" not in re.sub(r"=>.*", "", subprocess.check_output(["ldd", program], text=True))
