import os

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

import gridwarp
from tests.support.project import ROOT, needs_cuda

# The tests' inputs are small, and must reach our kernels all the same.
os.environ["GRIDWARP_PATCH_SMALL"] = "1"
# Some tests run their own module in a new process.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))

# The fixtures below set process-wide state that holds for all of a test's examples.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # a seed does not shrink
    report_multiple_bugs=False,
    max_examples=int(os.environ.get("GRIDWARP_TEST_EXAMPLES", "400")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

CUDA_VARIANTS = [
    ("auto", 0),
    ("scalar", 1),
    ("scalar", 3),
    ("vector", 1),
    ("vector", 2),
    ("wide", 0),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return request.param


@pytest.fixture(
    params=[
        *gridwarp.available_instruction_sets(),
        *(pytest.param(v, marks=needs_cuda, id=f"cuda-{v[0]}-{v[1]}") for v in CUDA_VARIANTS),
    ]
)
def kernels(request):
    """Selects each set of kernels in turn, and gives its device."""
    if isinstance(request.param, str):
        before = gridwarp.build_info()["instruction_set"]
        gridwarp.set_instruction_set(request.param)
        yield "cpu"
        gridwarp.set_instruction_set(before)
    else:
        gridwarp._C.force_cuda_variant(*request.param)
        yield "cuda"
        gridwarp._C.force_cuda_variant("auto", 0)


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)
