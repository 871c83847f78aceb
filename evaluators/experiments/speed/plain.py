"""The baseline for timings: greedy decoding as the published samplers run it."""

from collections.abc import Sequence

import torch

from bench.decoding.loop import Steps
from bench.decoding.settings import Length
from bench.models.base import Denoiser
from bench.models.packed import default_kernels


@torch.inference_mode()
def plain_steps(denoiser: Denoiser, prompts: Sequence[Sequence[int]], length: Length) -> Steps:
    """The library's own forward pass and kernels, with logits and a softmax over the whole sequence.

    Special tokens are barred as in our loop, so that the two can be compared token for token.
    """
    codec, schedule = denoiser.codec, length.schedule()
    ids, attention = denoiser.pad(prompts, torch.full((len(prompts), length.tokens), codec.mask_id))
    prompt, masked = ids.shape[1] - length.tokens, torch.zeros_like(ids, dtype=torch.bool)
    masked[:, prompt:] = True
    for number, step in enumerate(schedule):
        with default_kernels():
            probs = denoiser.logits(denoiser.hidden(ids, attention)).softmax(-1)
        probs[..., list(codec.barred_ids)] = probs[..., codec.size :] = 0
        confidence, candidates = probs.max(-1)
        confidence = confidence.masked_fill(~masked, -1)
        chosen = confidence[:, : prompt + step.stop].topk(step.commits or 0).indices
        ids.scatter_(1, chosen, candidates.gather(1, chosen))
        masked.scatter_(1, chosen, False)
        del probs
        yield (number + 1) / len(schedule)
    return {"token_ids": ids[:, prompt:].cpu().numpy()}
