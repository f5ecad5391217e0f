import multiprocessing
import os
import signal
import subprocess
import venv
from importlib.metadata import files, version

import pytest

import gridwarp
from _gridwarp import waiting
from tests.support.command import GRIDWARP, PYTHON, environment, finished, printed_by, with_a_monai

WORKERS = "-m", "tests.support.workers"


def run(program, *options, **variables):
    return printed_by(GRIDWARP, "run", *options, PYTHON, "-c", program, **variables).split()


def test_the_version_has_one_source():
    expected = f"gridwarp {version('gridwarp')}\n"
    assert printed_by(GRIDWARP, "--version") == f"gridwarp {gridwarp.__version__}\n" == expected
    assert printed_by(PYTHON, "-m", "gridwarp", "--version") == expected


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--help"], 0, "selftest"),
        (["check", "--help"], 0, "The targets are grid_sample, interpolate"),
        ([], 2, "required"),
        (["walk"], 2, "invalid choice"),
        (["run"], 2, "a command is missing"),
        (["check", "--cuda", "--"], 2, "a command is missing"),
        (["run", "--skip", "scipy,opencv", "true"], 2, "unknown target 'opencv'; the targets"),
        (["run", "absent"], 127, "cannot run 'absent'"),
        (["run", __file__], 126, "Did you mean: python"),
        (["check", "absent"], 127, "cannot run 'absent'"),
        (["check", "--json", "/absent/report", "true"], 1, "cannot write '/absent/report'"),
        (["run", "--cuda", "true"], 1, "needs an NVIDIA GPU"),
        (["run", "--", "sh", "-c", "echo $0; exit 7", "--help"], 7, "--help"),
    ],
)
def test_help_and_errors(arguments, status, message):
    process = finished(GRIDWARP, *arguments, CUDA_VISIBLE_DEVICES="")
    assert process.returncode == status
    assert message in " ".join((process.stdout + process.stderr).split())
    assert "Traceback" not in process.stderr


@pytest.mark.parametrize(("action", "status"), [("run", -signal.SIGTERM), ("check", 143)])
def test_a_signal_reaches_the_command(action, status):
    command = GRIDWARP, action, "sh", "-c", "echo; exec sleep 60"
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == status


def test_a_closed_pipe_ends_a_command_as_in_a_shell():
    assert finished(GRIDWARP, "run", "sh", "-c", "yes | head -1").stderr == ""


def test_it_reaches_every_kind_of_worker():
    kinds = "fork", "spawn", "forkserver", "joblib", "loader", "itself"
    assert printed_by(GRIDWARP, "run", PYTHON, *WORKERS, *kinds).split() == ["True"] * len(kinds)


def test_it_reaches_torchrun():
    torchrun = GRIDWARP.with_name("torchrun"), "--standalone", "--local-addr=127.0.0.1"
    assert printed_by(GRIDWARP, "run", *torchrun, *WORKERS, "itself") == "True\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--only", "scipy,interpolate"], "True"), (["--skip=interpolate"], "False")],
)
def test_targets_are_chosen(options, expected):
    assert printed_by(GRIDWARP, "run", *options, PYTHON, *WORKERS, "itself").split() == [expected]


def test_a_process_without_a_target_imports_next_to_nothing():
    program = "import sys; print(*sys.modules)"
    added = set(run(program)) - set(printed_by(PYTHON, "-c", program).split())
    packages = {name.partition(".")[0] for name in added}
    assert {"_gridwarp"} <= packages
    assert packages <= {
        "_gridwarp",
        "sitecustomize",
        "__future__",
        "importlib",
        "types",
        "warnings",
    }


def test_the_install_starts_nothing_by_itself():
    assert "gridwarp" not in printed_by(PYTHON, "-c", "import sys; print(*sys.modules)")
    hooks = [path for path in files("gridwarp") if path.suffix == ".pth"]
    assert not any("import" in path.read_text() for path in hooks)


def test_an_existing_sitecustomize_runs_once_even_if_the_command_is_nested(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs'); mark = 'found'")
    program = "import sitecustomize; print(sitecustomize.mark)"
    # Each of the two launchers is a Python process too.
    assert run(program, GRIDWARP, "run", PYTHONPATH=tmp_path) == ["theirs"] * 3 + ["found"]


@pytest.mark.parametrize("first", ["torch", "gridwarp", "target"])
def test_a_target_is_patched_whoever_imports_torch(tmp_path, first):
    """As in nnU-Net, the module that is patched may itself be what brings torch."""
    monai = with_a_monai(tmp_path, "import torch\ndef separable_filtering(x, kernels): pass")
    program = f"""
{"" if first == "target" else f"import {first}"}
from monai.networks.layers.simplelayers import separable_filtering, torch
print(separable_filtering(torch.ones(1, 1, 1), torch.ones(3)).item())
"""
    assert run(program, **monai) == ["1.0"]


def test_a_program_without_torch_loads_it_once_that_pays():
    program = """
import sys, numpy
from scipy.ndimage import zoom
for side in 64, 64, 2400:
    assert zoom(numpy.ones((side, side)), 2).round(9).mean() == 1
    print("torch" in sys.modules)
import torch
with torch.autograd.profiler.profile() as profile:
    zoom(numpy.ones((64, 64)), 2)
print(any("gridwarp" in event.name for event in profile.function_events))
"""
    assert run(program) == ["False", "False", "True", "True"]


def test_a_worker_waits_longer_unless_one_call_pays():
    def decisions():
        return [waiting.pays_to_load(*seconds) for seconds in ((1, 0.5), (3, 0.5), (0, 3), (20, 0))]

    def in_worker():
        results.put(decisions())

    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    context.Process(target=in_worker).start()
    assert (decisions(), results.get()) == ([False, True, True, True], [False, False, True, True])


def test_another_environment_is_patched_or_says_why_not(tmp_path):
    venv.create(tmp_path / "env")
    python, (lent,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    for entry in os.scandir(os.path.dirname(pytest.__path__[0])):
        if "gridwarp" not in entry.name:
            (lent / entry.name).symlink_to(entry.path)
    assert printed_by(GRIDWARP, "run", python, *WORKERS, "itself") == "True\n"

    (lent / "torch").unlink()
    program = "from scipy.ndimage import zoom; print(zoom([1, 1], 2), zoom([2, 2], 1))"
    process = finished(GRIDWARP, "run", python, "-c", program, GRIDWARP_PATCH_SMALL=1)
    assert process.stdout == "[1 1 1 1] [2 2]\n"
    (line,) = process.stderr.splitlines()
    assert line.endswith("runs unpatched: No module named 'torch'")
