"""What a stepper adds to a step of ModernBERT-base; not a test. Run `python -m benchmarks.stepper`.

A plain loop decodes the first block of 32 of an answer of 128 tokens, after a prompt of 32, with one token a step and
on one thread. Its step is transformers' own pass and a top-50 draw for the block. After each pass, every stepper takes
its own step on those logits, at the default decoding. Each call's total processor time is given as a share of the plain
loop's. `step` replaces the plain draw, so what it adds is its own share less the draw's.
"""

import time
from collections import Counter
from contextlib import contextmanager

import torch
from transformers import AutoModelForMaskedLM

import tracemark

PROMPT, TOKENS, BLOCK = 32, 128, 32
WATERMARKS = [
    "racemark",
    "gumbel",
    "dgmark",
    "pairmark",
    "listmark",
    "unigram",
    "kgw",
    "dmark",
    "eth",
    "tango",
    "pattern_mark",
]
TEXT = "The river rose all night, and by morning the lower town had moved what it could to the church on the hill. " * 2
seconds = Counter()


@contextmanager
def timed(name):
    began = time.process_time()
    yield
    seconds[name] += time.process_time() - began


def plain_draw(ids, logits, stop, mask_id):
    """Candidates and confidences, lined up with the ids."""
    top = logits[:, stop - BLOCK : stop].topk(50)
    probs = top.values.softmax(-1)
    drawn = probs[0].multinomial(1)[None]
    candidates, confidence = torch.zeros_like(ids), torch.full(ids.shape, -torch.inf)
    candidates[:, stop - BLOCK : stop] = top.indices.gather(2, drawn)[..., 0]
    confidence[:, stop - BLOCK : stop] = probs.gather(2, drawn)[..., 0]
    return candidates, confidence.masked_fill(ids != mask_id, -torch.inf)


@torch.inference_mode()
def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = tracemark.load_model("modernbert", device="cpu")
    network, mask_id = AutoModelForMaskedLM.from_pretrained(model.path), model.codec.mask_id
    ids = torch.tensor([model.codec.template(TEXT)[:PROMPT] + [mask_id] * TOKENS])

    def new(name):
        return tracemark.stepper(model, name and tracemark.load_watermark(name, key="a secret"), prompt_length=PROMPT)

    steppers = {name: new(name) for name in (None, *WATERMARKS)}
    own_ids = dict.fromkeys(steppers, ids)
    biasing, favouring, recording = new("unigram"), new("dgmark"), new(None)
    network(ids)
    stop = PROMPT + BLOCK
    for _ in range(BLOCK):
        with timed("plain step"):
            logits = network(ids).logits
            with timed("of which the plain draw"):
                candidates, confidence = plain_draw(ids, logits, stop, mask_id)
        for name, stepper in steppers.items():
            with timed(f"step, {name}"):
                own_ids[name] = stepper.step(own_ids[name], logits, stop=stop)
        with timed("bias, unigram"):
            biasing.bias(ids, logits, stop)
        with timed("favour, dgmark"):
            favouring.favour(ids, candidates, confidence)
        with timed("record"):
            recording.record(ids, logits)
        best = confidence.topk(1).indices
        ids = ids.scatter(1, best, candidates.gather(1, best))
    for name, total in seconds.items():
        print(f"{name}: {total / BLOCK * 1000:.1f} ms, {total / seconds['plain step']:.2%}")


if __name__ == "__main__":
    main()
