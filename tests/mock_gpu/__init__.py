"""A GPU to rehearse on, so that the tests and benchmarks of CUDA tensors run without a real one.

    runtime/      takes the place of the CUDA runtime, as a preloaded library. gridwarp's kernels
                  run in the interpreter of tests/native/ptx
    aten.py       runs torch's own CUDA operators with their CPU kernels
    controls.py   what tests can ask of the runtime
    counting.py   runs machine code in place of the PTX, and counts its work
    plugin.py     leaves out the tests that the interpreter is too slow for
    startup/      goes first on PATH and PYTHONPATH, so that every process of a command has the mock

It says nothing of the real driver, concurrency, cuDNN, Inductor or time.
"""
