"""Which of torch's attention kernels our passes may use."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch.backends import cuda
from torch.nn.attention import SDPBackend, sdpa_kernel

KERNELS = {
    SDPBackend.FLASH_ATTENTION: cuda.flash_sdp_enabled,
    SDPBackend.EFFICIENT_ATTENTION: cuda.mem_efficient_sdp_enabled,
    SDPBackend.MATH: cuda.math_sdp_enabled,
}


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Also a decorator. Afterwards torch's settings are as the caller left them.

    H100 and B200 would choose cuDNN's kernel, which is reported to corrupt generation and to give NaN gradients, and
    which builds a plan for each shape. Training must hold this through the backward pass, which may run layers again.
    """
    if not cuda.cudnn_sdp_enabled():
        yield
        return
    allowed = [kernel for kernel, is_allowed in KERNELS.items() if is_allowed()]
    with sdpa_kernel(allowed or list(KERNELS)):
        yield
