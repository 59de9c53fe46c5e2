"""On PYTHONPATH, this gives every Python process two pretend AMD GPUs."""

import sys

from layermark.measure import selection
from tests.cuda.fake import cupy
from tests.miopen import double

sys.modules["cupy"] = cupy
double.install()
selection.has_nvidia_gpu, selection._has_amd_gpu = lambda: False, lambda: True
