"""Builds the drivers before the tests, which would hide the progress."""

from tests.support import cuda_build, driver

driver.under_address_sanitizer()
driver.under_thread_sanitizer()
if cuda_build.HAS_PTX:
    cuda_build.mock_gpu_build()
