"""A program that knows nothing of gridwarp, and prints whether each kind of worker runs it."""

import multiprocessing
import sys


def is_patched(_=None):
    import torch

    with torch.autograd.profiler.profile() as profile:
        torch.nn.functional.interpolate(torch.ones(1, 1, 64, 64), 256, mode="bilinear")
    return any(event.name.startswith("gridwarp::") for event in profile.function_events)


def in_a_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply(is_patched)


def in_a_loader():
    from torch.utils.data import DataLoader

    options = {"collate_fn": is_patched, "multiprocessing_context": "spawn"}
    return all(DataLoader([0], num_workers=1, **options))


def in_joblib():
    import joblib

    return all(joblib.Parallel(2)([joblib.delayed(is_patched)()]))


def in_dask():
    import dask

    return dask.delayed(is_patched)().compute(scheduler="processes", num_workers=1)


def in_jupyter():
    from jupyter_client.manager import KernelManager

    kernel, messages = KernelManager(transport="ipc"), []
    kernel.start_kernel()
    cell = "from tests.support.workers import is_patched; is_patched()"
    client = kernel.client()
    client.start_channels()
    client.wait_for_ready()
    client.execute_interactive(cell, output_hook=messages.append)
    kernel.shutdown_kernel()
    (result,) = (m["content"] for m in messages if m["msg_type"] == "execute_result")
    return result["data"]["text/plain"]


WORKERS = {"itself": is_patched, "loader": in_a_loader, "joblib": in_joblib}
WORKERS |= {"dask": in_dask, "jupyter": in_jupyter}

if __name__ == "__main__":
    print(*(WORKERS[name]() if name in WORKERS else in_a_pool(name) for name in sys.argv[1:]))
