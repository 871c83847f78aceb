"""The simulated device itself: it fails on planted faults, and counts what CUDA would wait for."""

from contextlib import suppress

import numpy as np
import pytest
import torch
from huggingface_hub import get_session
from torch.nn.functional import one_hot, scaled_dot_product_attention

from tests.simulated_cuda import ReachedHub, simulated_cuda

FAULTS = {
    "a host tensor in a sum": (lambda x: x + torch.ones(4), "same device"),
    "a host tensor in a list": (lambda x: torch.cat([x, torch.arange(2)]), "same device"),
    "a host tensor after a view": (lambda x: x.view(2, 2).T * torch.ones(2), "same device"),
    "a host layer": (lambda x: torch.nn.Embedding(4, 2)(x), "same device"),
    "host values at indices": (lambda x: x.__setitem__(x.clone(), torch.arange(4)), "same device"),
    "a host tensor at device indices": (lambda x: torch.ones(4)[x], "indices should be"),
    "numpy": (lambda x: x.numpy(), "Tensor.cpu"),
    "numpy's own conversion": (lambda x: np.asarray(x), "Tensor.cpu"),
    "a host generator": (lambda x: torch.rand(2, device=x.device, generator=torch.Generator()), "generator"),
    "an integer product": (lambda x: x @ x, "not implemented for torch.int64"),
    "a copy read too early": (lambda x: x.to("cpu", non_blocking=True).tolist(), "before anything waited"),
    "a second GPU": (lambda x: x.to("cuda:1"), "invalid device ordinal"),
}
WAITING = {
    "item": lambda x: x[0].item(),
    "tolist": lambda x: x.tolist(),
    "bool": lambda x: bool(x.any()),
    "nonzero": lambda x: x.nonzero(),
    "where alone": lambda x: torch.where(x > 1),
    "a mask": lambda x: x[x > 1],
    "values under a mask": lambda x: x.__setitem__(x > 1, x[:2].clone()),
    "a number at indices": lambda x: x.__setitem__(x.clone(), 1),
    "a list of indices": lambda x: x[[0, 1]],
    "one index": lambda x: x[x[1]],
    "a slice's end": lambda x: x[: x[2]],
    "a size": lambda x: x.topk(x[2]),
    "a range's end": lambda x: torch.arange(x[2], device=x.device),
    "unique": lambda x: x.unique(),
    "masked_select": lambda x: x.masked_select(x > 1),
    "repeat_interleave": lambda x: x.repeat_interleave(x),
    "one_hot": lambda x: one_hot(x),
    "cpu": lambda x: x.cpu(),
    "copy_ to the host": lambda x: torch.empty(4).copy_(x),
    "to the device": lambda x: torch.ones(2).to(x.device),
    "a list to the device": lambda x: x.new_tensor([1, 2]),
    "synchronize": lambda x: torch.cuda.synchronize(),
}
QUEUED = {
    "arithmetic": lambda x: (x * 2 + torch.tensor(1)).float().softmax(0),
    "device indices": lambda x: x[x][1:, None],
    "where": lambda x: torch.where(x > 1, x, 0),
    "a number under a mask": lambda x: x.__setitem__(x > 1, 0),
    "a number in a slice": lambda x: x.__setitem__(slice(2), 0),
    "repeat_interleave of a known size": lambda x: x.repeat_interleave(x, output_size=6),
    "repeat_interleave by a number": lambda x: x.repeat_interleave(2),
    "a copy that does not block": lambda x: torch.ones(2).pin_memory().to(x.device, non_blocking=True),
    "the host's own work": lambda x: torch.ones(3).nonzero().tolist(),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_raises(cuda, name):
    fault, message = FAULTS[name]
    with pytest.raises((RuntimeError, TypeError), match=message):
        fault(torch.arange(4, device="cuda"))


@pytest.mark.parametrize("name", [*WAITING, *QUEUED])
def test_waits_are_counted_by_line(cuda, name):
    work = (WAITING | QUEUED)[name]
    work(torch.arange(4, device="cuda"))
    assert cuda.waits == (name in WAITING)
    here = f"tests/cuda/test_simulation.py:{work.__code__.co_firstlineno} "
    assert all(line.startswith(here) for line in cuda.waits_by_line)


def test_an_event_waits_only_for_the_copies_before_it(cuda):
    source, event = torch.arange(2, device="cuda"), torch.cuda.Event()
    earlier = source.to("cpu", non_blocking=True)
    event.record()
    later = source.to("cpu", non_blocking=True)
    event.synchronize()
    assert earlier.tolist() == [0, 1]
    with pytest.raises(RuntimeError, match="before anything waited"):
        later.tolist()
    assert (cuda.waits, cuda.event_waits_by_line.total(), cuda.async_copies_by_line.total()) == (0, 1, 2)


def test_attention_is_recorded(cuda):
    states = torch.ones(1, 2, 3, 4, device="cuda")
    scaled_dot_product_attention(states[:, :, :1], states, states)
    assert cuda.attention_shapes == {((1, 2, 1, 4), (1, 2, 3, 4), None): 1}
    assert cuda.cudnn_allowed_by_line.total() == 1


def test_asking_the_hub_fails_even_if_the_error_is_swallowed():
    with pytest.raises(AssertionError, match="the hub was asked"), simulated_cuda(), suppress(ReachedHub):
        get_session()
    assert not torch.cuda.is_available()
