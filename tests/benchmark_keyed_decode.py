"""Decode with a key for each text, which a run cannot do; not a test. `benchmark_keyed_score` scores them.

Run `python -m tests.benchmark_keyed_decode FILE.jsonl PART COUNT OVERRIDE...`. It adds the texts that are missing.
`KEYS=one` uses one key throughout, and `PROMPTS=4` goes round that many prompts.
"""

import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch

from bench.decoding.batch import decode_steps, finish
from bench.decoding.steering import Steering
from bench.watermarks.keys import Key
from evaluators.config.run_config import RunConfig

BATCH = 8
SETTINGS = ["experiment=watermark", "model=modernbert", "data=c4", "length=t256_b32", "mode=dual", "sampling=model"]


def keyed_rows(steerings):
    """Each row gets its own key's hooks. For fixed schedules, where every step has every row."""
    first, waiting = steerings[0], iter(steerings)

    def by_row(hook):
        def call(self, step, *tensors):
            found = []
            for row, steering in enumerate(steerings):
                one = slice(row, row + 1)
                parts = {name: getattr(step, name)[one] for name in ("answer", "decoded", "positions")}
                own = replace(step, prediction=step.prediction.take(one), **parts)
                found.append(getattr(steering, hook)(own, *(each[one] for each in tensors)))
            return torch.cat(found)

        return call

    hooks = {hook: by_row(hook) for hook in ("bias", "draw", "favour") if first.uses(hook)}
    own = type("KeyedRows", (type(first),), hooks | {"start": lambda self, *given: next(waiting).start(*given)})
    steering = own.__new__(own)
    vars(steering).update(vars(first))
    return steering


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()] if Path(path).exists() else []


def main(path, part, count, overrides):
    config = RunConfig.typed([*SETTINGS, *overrides])
    codec, mark, denoiser = config.model.codec, config.watermark, config.model.load()
    pool = config.data.split(codec, config.length.tokens).pools[part][: int(os.environ.get("PROMPTS", count))]
    for start in range(len(lines_of(path)), count, BATCH):
        numbers = range(start, min(start + BATCH, count))
        prompts = [pool[number % len(pool)].prompt for number in numbers]
        keys = [f"{part} {os.environ.get('KEYS', number)}" for number in numbers]
        steering = keyed_rows([mark.steering(Key(key)) for key in keys]) if mark else Steering()
        inputs, began = ([*map(codec.template, prompts)], [*map(str, numbers)]), time.process_time()
        found = finish(decode_steps(denoiser, *inputs, config.length, config.decoding, config.general.seed, steering))
        seconds = (time.process_time() - began) / len(keys)
        with Path(path).open("a") as file:
            for prompt, key, ids, log_probs in zip(
                prompts, keys, found["token_ids"], found["token_logprob"], strict=True
            ):
                line = {"prompt": prompt, "key": key, "text": codec.decode(ids), "ids": codec.answer_ids(ids)}
                print(json.dumps(line | {"surprise": -float(log_probs.mean()), "seconds": seconds}), file=file)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4:])
