"""python -m tests.mock_gpu COMMAND...  runs a command on the mock GPU."""

import os
import sys

from tests.support.cuda_build import mock_gpu_environment

os.execvpe(sys.argv[1], sys.argv[1:], mock_gpu_environment())
