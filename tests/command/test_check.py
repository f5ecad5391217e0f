import pytest
import torch

from gridwarp._cli import report
from gridwarp._cli.difference import TOTAL, difference
from gridwarp._cli.ledger import Entry
from tests.support.command import GRIDWARP, PYTHON, checked, finished, printed_by, with_a_monai

# It prints a digest of all its results, and of the random numbers that come after them.
PROGRAM = """
import hashlib, multiprocessing, random, numpy, torch, torch.nn.functional as F
from scipy import ndimage
from torch.utils.checkpoint import checkpoint
from monai.networks.layers.simplelayers import separable_filtering
random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
volume = numpy.random.rand(40, 40, 40)
results = []
for _ in range(5):
    theta = torch.rand(1, 2, 3, requires_grad=True)
    image = F.interpolate(torch.rand(1, 3, 64, 64), 256, mode="bicubic")
    warped = F.grid_sample(image, F.affine_grid(theta, image.shape, False), align_corners=False)
    blurred = checkpoint(separable_filtering, warped, torch.rand(5), use_reentrant=False)
    results += [blurred.detach(), *torch.autograd.grad(blurred.square().sum(), theta)]
    results.append(F.interpolate(torch.rand(1, 1, 4, 4), 5))
    results.append(ndimage.shift(volume, 0.3, output=numpy.empty_like(volume)))
    results.append(ndimage.gaussian_filter1d(large := numpy.tile(volume, 2), 2, output=large))
results.append(F.grid_sample(image, torch.full((1, 256, 256, 2), torch.nan), align_corners=True))
try:
    F.grid_sample(image, torch.ones(2, 256, 256, 2), align_corners=True)
except RuntimeError as error:
    print(error)
with multiprocessing.get_context("fork").Pool(2) as pool:
    results += pool.starmap(ndimage.zoom, [(volume, 1.1)] * 7)
results += [random.random(), numpy.random.rand(), torch.rand(())]
print(hashlib.sha256(b"".join(numpy.asarray(r).tobytes() for r in results)).hexdigest())
"""
# A library that the patch takes in Python, and that has gradients.
MONAI = """
import torch.nn.functional as F
def separable_filtering(x, kernels):
    for shape in (1, 1, -1, 1), (1, 1, 1, -1):
        x = F.conv2d(x, kernels.view(shape).repeat(3, 1, 1, 1), padding="same", groups=3)
    return x
"""


@pytest.fixture
def libraries(tmp_path):
    return with_a_monai(tmp_path, MONAI)


def test_the_program_is_unchanged_and_all_its_calls_are_reported(tmp_path, libraries):
    printed, found, rows = checked(tmp_path, PYTHON, "-c", PROGRAM, **libraries)
    assert printed.startswith(printed_by(PYTHON, "-c", PROGRAM, **libraries))
    assert {name: (row["calls"], row["left"]) for name, row in rows.items()} == {
        "torch.upsample_bicubic2d": (5, {}),
        "torch.upsample_nearest2d": (5, {"no gain at this size and layout": 5}),
        "torch.affine_grid_generator": (5, {}),
        "torch.affine_grid_generator_backward": (5, {}),
        "torch.grid_sampler_2d": (
            7,
            {"NaN, inf or huge numbers in the grid": 1, "raises RuntimeError": 1},
        ),
        "torch.grid_sampler_2d_backward": (5, {}),
        "monai.separable_filtering": (5, {}),
        "monai.separable_filtering backward": (5, {}),
        "scipy.shift": (5, {}),
        "scipy.gaussian_filter1d": (5, {"its options": 5}),
        "scipy.zoom": (7, {}),
    }
    assert rows["scipy.shift"]["compared"] == 3
    assert 0 < max(row["largest_difference"] for row in rows.values()) < 1e-3
    assert found["different"] == [] and "agree to rounding" in printed
    assert all(name in printed for name in rows)


PLANTED = """
import numpy, torch, torch.nn.functional as F, gridwarp.compat.scipy as ours
from scipy import ndimage
from monai.networks.layers.simplelayers import separable_filtering
from gridwarp._patch.targets import monai
# Kernels that are wrong by 1%, off by a pixel, wrong in the gradient alone, and broken.
library = torch.library.Library("gridwarp", "IMPL")
right = torch.library.get_kernel("gridwarp::_sample", "CPU")
library.impl("_sample", lambda *given: 1.01 * right.call_boxed(*given), "CPU", with_keyset=True)
ours.resample_axes = lambda *given, right=ours.resample_axes: numpy.roll(right(*given), 1, 0)
filter = monai.separable_filter
monai.separable_filter = lambda x, *rest: filter(2 * x - x.detach(), *rest)
ours.smooth = lambda *given: undefined

image = torch.rand(1, 3, 256, 256, requires_grad=True)
F.grid_sample(image, torch.rand(1, 256, 256, 2), align_corners=True)
F.interpolate(image, 512, mode="bilinear")
separable_filtering(image, torch.rand(5)).sum().backward()
ndimage.shift(numpy.random.rand(256, 256), 0.3, output=numpy.empty((256, 256)))
ndimage.gaussian_filter1d(numpy.ones((256, 256)), 1)
"""


def test_it_reports_planted_wrong_kernels(tmp_path, libraries):
    printed, found, rows = checked(tmp_path, PYTHON, "-c", PLANTED, **libraries)
    wrong = {"torch.grid_sampler_2d", "scipy.shift", "monai.separable_filtering backward"}
    assert set(found["different"]) == wrong | {"scipy.gaussian_filter1d"} < set(rows)
    assert rows["torch.grid_sampler_2d"]["largest_difference"] == pytest.approx(0.01, rel=0.01)
    assert "DIFFERENT" in printed and "agree" not in printed


def test_a_job_without_resampling_has_nothing_to_gain():
    process = finished(GRIDWARP, "check", PYTHON, "-c", "import torch; print('done'); exit(3)")
    assert (process.returncode, process.stderr) == (3, "")
    assert process.stdout.startswith("done\n") and "nothing to gain" in process.stdout
    assert "no Python" not in process.stdout
    assert "reached no Python" in printed_by(GRIDWARP, "check", PYTHON, "-I", "-c", "")


def test_a_short_job_without_torch_is_compared_but_would_be_left(tmp_path):
    program = "import numpy, scipy.ndimage as n; n.zoom(numpy.ones((99, 99)), 2)"
    printed, found, rows = checked(tmp_path, PYTHON, "-c", program)
    assert rows["scipy.zoom"]["compared"] == 1 and found["gain"] == 1
    assert "loading torch" in printed and "nothing to gain" in printed


@pytest.mark.slow
def test_compiled_and_traced_programs_run(tmp_path):
    program = """
import torch, torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx
def enlarge(x):
    for _ in range(2):
        torch._dynamo.graph_break()  # in a loop, this leaves all of the function uncompiled
        y = F.interpolate(x, 256, mode="bilinear")
    return y
image = torch.rand(1, 3, 64, 64)
graphs = []
torch.compile(enlarge, backend=lambda graph, inputs: graphs.append(graph) or graph)(image)
assert not graphs
torch.func.vmap(torch.func.grad(lambda x: enlarge(x).sum()))(image[None])
assert make_fx(enlarge)(image).code.count("aten.upsample_bilinear2d") == 2
"""
    _, found, rows = checked(tmp_path, PYTHON, "-W", "error::UserWarning", "-c", program)
    assert rows["torch.upsample_bilinear2d"]["compared"] > 0 and found["different"] == []


def busy(thread, start, end, **more):
    """A thread that spends half of this time in a function which gridwarp makes 5 times faster."""
    given = {"calls": 10, "seconds": (end - start) / 2, "taken": [(1, 9), (1, 0.2)], **more}
    return Entry("f", thread, start, end, **given)


@pytest.mark.parametrize(
    ("entries", "before", "after"),
    [
        ([busy("a", 0, 10)], 10, 6),
        ([busy("a", 0, 10), busy("b", 0, 10)], 10, 6),
        ([busy("a", 0, 5), busy("b", 5, 10)], 10, 6),
        ([busy("a", 0, 5)], 10, 8),
        ([busy("a", 0, 10, overhead=2), busy("b", 0, 10, overhead=2)], 8, 4),
        ([busy("a", 0, 10, left=["NaN"] * 2)], 10, 8),
        ([busy("a", 0, 10, early_seconds=2.5, loading=1)], 10, 9),
    ],
)
def test_the_estimate(entries, before, after):
    found = report.summarise(entries, 10)
    assert (found["original_seconds"], found["gridwarp_seconds"]) == pytest.approx((before, after))


@pytest.mark.parametrize(
    ("actual", "expected", "found"),
    [
        ([4.0, torch.nan, torch.inf], [4.0, torch.nan, torch.inf], (0, 0)),
        ([4.0, 1 + 2**-20], [4.0, 1.0], (2**-22, 0)),
        ([4.0, 2.0], [4.0, 1.0], (0.25, 0.5)),
        ([4.0, torch.nan], [4.0, 1.0], (1, 0.5)),
        ([4.0, 1.0], [4.0, -torch.inf], (1, 0.5)),
        ([4j, 2], [4j, 1], (0.25, 0.5)),
        ([7, 200], [4, 200], (3, 0.5)),
        ([1.0], [1.0, 1.0], TOTAL),
        ([], [], (0, 0)),
    ],
)
def test_the_difference(actual, expected, found):
    assert difference([torch.tensor(actual)], [torch.tensor(expected)]) == found
