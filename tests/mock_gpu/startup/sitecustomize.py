import atexit

import torch

from tests.mock_gpu import aten

aten.install()


@atexit.register
def wait_for_autograd_threads():
    """A GPU's thread frees a backward pass after it returns, and aborts if Python has ended.

    That race is torch's own, and on a few busy cores the thread often loses it. A thread takes its
    passes in order, so one more pass waits for the others. It goes straight to the engine, since
    `backward()` would leave another Python object to free.
    """
    for device in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        leaf = torch.empty(1, device=device, requires_grad=True)
        torch.autograd.Variable._execution_engine.run_backward(
            (leaf,),
            (leaf.detach(),),
            False,
            False,
            (),
            allow_unreachable=True,
            accumulate_grad=True,
        )
