"""The forward pass against other CPU libraries, and against the memory floor."""

from collections.abc import Sequence
from functools import partial

import cv2
import onnx
import onnxruntime
import openvino
import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp
from benchmarks.cpu.warps import turn
from benchmarks.measure import Call, Table, check, interleave, speedup
from benchmarks.workloads import HD, WORKLOADS, Workload

# Long enough for an idle OpenMP or TBB pool to go to sleep.
PAUSE = 0.03
CV_MODES = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
CV_BORDERS = {
    "zeros": cv2.BORDER_CONSTANT,
    "border": cv2.BORDER_REPLICATE,
    "reflection": cv2.BORDER_REFLECT,
}


def onnx_model(workload: Workload, source: Tensor, grid: Tensor) -> bytes:
    """Opset 16 for images, which OpenVINO reads, and 20 for volumes."""
    helper, flat = onnx.helper, source.dim() == 4
    mode = workload.mode if flat else workload.mode.removeprefix("bi")
    options = {**workload.options, "mode": mode, "align_corners": int(workload.align_corners)}
    shapes = {"x": source.shape, "grid": grid.shape, "y": None}
    x, g, y = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in shapes.items()
    )
    graph = helper.make_graph(
        [helper.make_node("GridSample", ["x", "grid"], ["y"], **options)], "g", [x, g], [y]
    )
    opsets = [helper.make_opsetid("", 16 if flat else 20)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def peer_calls(workload: Workload, source: Tensor, grid: Tensor) -> dict[str, Call]:
    threads, model = torch.get_num_threads(), onnx_model(workload, source, grid)
    feed = {"x": source.contiguous().numpy(), "grid": grid.numpy()}
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, settings)
    torch.compiler.reset()
    calls: dict[str, Call] = {
        "torch.compile": partial(
            torch.compile(partial(F.grid_sample, **workload.options)), source, grid
        ),
        "ONNX Runtime": lambda: session.run(None, feed)[0],
    }
    if source.dim() == 4:
        core = openvino.Core()
        config = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        request = core.compile_model(core.read_model(model), "CPU", config).create_infer_request()
        calls["OpenVINO"] = lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]
    return calls


def libraries(workloads: Sequence[Workload]) -> None:
    names = ("stock", "torch.compile", "ONNX Runtime", "OpenVINO")
    table = Table(
        "Forward against other libraries (ms)",
        *("workload", *names, "gridwarp", "floor", "against the fastest"),
    )
    for workload in workloads:
        source, grid = workload.tensors()
        calls = peer_calls(workload, source, grid)
        calls["stock"] = partial(F.grid_sample, source, grid, **workload.options)
        calls["gridwarp"] = partial(gridwarp.grid_sample, source, grid, **workload.options)
        expected = F.grid_sample(source, grid, **workload.options)
        for name, call in calls.items():
            check(f"{workload.name}, {name}", torch.as_tensor(call()), expected)
        # Sparse points touch at most one pixel per tap.
        touched = (
            source
            if source.numel() <= 4 * expected.numel()
            else source.flatten()[: 4 * expected.numel()]
        )
        calls["floor"] = lambda a=touched, b=grid, c=expected: (a.sum(), b.sum(), c.fill_(1))
        timings = interleave(calls, rounds=7, pause=PAUSE)
        fastest = min((name for name in names if name in timings), key=timings.get)
        cells = [timings.get(name, "") for name in (*names, "gridwarp", "floor")]
        table.add(workload.name, *cells, speedup(timings, fastest))
    table.add_means()


def turn_in_pixels() -> Tensor:
    half = torch.tensor(HD[::-1]) / 2
    matrix = turn(HD)[0] * half[:, None] / torch.cat([half, torch.ones(1)])
    matrix[:, 2] = half - matrix[:, :2] @ half
    return matrix


def opencv() -> None:
    """On OpenCV's own terms: interleaved channels, and maps or a matrix in pixels."""
    cv2.setNumThreads(torch.get_num_threads())
    table = Table("1080p RGB against OpenCV (ms)", "case", "OpenCV", "gridwarp", "speed-up")
    half = torch.tensor(HD[::-1]) / 2
    matrix = turn_in_pixels()
    for dtype in (torch.float32, torch.uint8):
        pixels = (255 * torch.rand(*HD, 3)).to(dtype)
        image = pixels.permute(2, 0, 1).unsqueeze(0)
        for workload in WORKLOADS[:2]:
            maps = ((workload.tensors()[1][0] + 1) * half - 0.5).permute(2, 0, 1).contiguous()
            flags, border = CV_MODES[workload.mode], CV_BORDERS[workload.padding_mode]
            options = {**workload.options, "pixel_coords": True, "channels_last": True}
            cases = {
                "remap": (
                    partial(cv2.remap, pixels.numpy(), *maps.numpy(), flags, borderMode=border),
                    partial(gridwarp.grid_sample, image, maps.permute(1, 2, 0)[None], **options),
                ),
                "warpAffine": (
                    partial(
                        cv2.warpAffine, pixels.numpy(), matrix.numpy(), HD[::-1],
                        flags=flags | cv2.WARP_INVERSE_MAP, borderMode=border,
                    ),
                    partial(gridwarp.warp_affine, image, matrix[None], **options),
                ),
            }  # fmt: skip
            for function, (theirs, ours) in cases.items():
                name = f"{function}, {str(dtype).removeprefix('torch.')}, {workload.mode}"
                check(name, ours()[0].permute(1, 2, 0), torch.as_tensor(theirs()), 1e-2)
                timings = interleave({"OpenCV": theirs, "gridwarp": ours}, pause=PAUSE)
                table.add(name, *timings.values(), speedup(timings, "OpenCV"))
