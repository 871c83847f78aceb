import pytest
import torch

from tests.simulated_cuda import CUDA, simulated_cuda
from tracemark.bench.store.stages import Store
from tracemark.bench.workspace import Workspace


@pytest.fixture
def on_both(tmp_path):
    """What `work(workspace)` returns on the CPU and on the simulated GPU, where it must avoid cuDNN's attention."""

    def call(work, attends=True):
        expected = work(Workspace(Store(tmp_path / "cpu"), torch.device("cpu"), batch_size=2))
        with simulated_cuda() as device:
            found = work(Workspace(Store(tmp_path / "cuda"), CUDA, batch_size=2))
        assert device.attention_shapes or not attends, "no network ran on the device"
        assert not device.cudnn_allowed_by_line
        assert torch.backends.cuda.cudnn_sdp_enabled()
        return expected, found

    return call
