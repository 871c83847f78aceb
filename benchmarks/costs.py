"""`python -m benchmarks.costs generate|short|perplexity|estimates`: the ratios of docs/results/performance.md.

They use the small proxy models and C4, each in an empty store.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

import tracemark
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.execution.progress import bars_hidden
from tracemark.bench.models.reader import Prediction
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.runtime.plan import Plan
from tracemark.evaluators.runtime.process import prepare_process

JOBS = (
    "experiment=watermark data=c4 data.limit=12 data.calibration_limit=0 human_texts=0 length=t64_b16 mode=dual "
    "attack=paraphrase attack.path=HuggingFaceTB/SmolLM2-135M-Instruct",
    "experiment=attribution data=gsm8k data.limit=8 data.calibration_limit=0 length=t32_b16 scenario=cca "
    "trainer.max_steps=16 trainer.val_examples=0 "
    "+experiment.grid.method=['attribution=replay','attribution=likelihood']",
)


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def empty_store():
    os.environ["TRACEMARK_STORE"] = tempfile.mkdtemp(dir=".")


def generate():
    """Each further text of the command, against the benchmark's plain loop and its own loop with trajectories."""

    def command(count):
        empty_store()
        job = f"run experiment=generate model=modernbert data=c4 logger=none data.limit={count}".split()
        return timed(lambda: subprocess.run([Path(sys.executable).with_name("tracemark"), *job], check=True))

    few = command(16)
    rows = tracemark.run("experiment=speed", "logger=none", "experiment.only=[recorded]", "experiment.rounds=1")
    each, seconds = (command(48) - few) / 32, 32 / rows.set_index("timed").tokens_per_second
    print(f"{each:.2f} s a text: {seconds.plain / each:.2f}× plain, {each / seconds.recorded:.2f} of the benchmark's")


def short():
    """Answers made to end at token 40 of 512, against two blocks of a decode that never stops."""
    config = RunConfig.compose(["model=modernbert", "mode=dual", "length.tokens=512", "length.block=32"])
    denoiser, real = config.workspace().denoiser(config.model), Prediction.log_probs
    job = denoiser, [[50 + row] * 32 for row in range(4)], [*"abcd"], config.length, config.decoding

    def ending(self, positions):
        found = real(self, positions)
        found[..., denoiser.codec.end_ids[0]] = torch.where(positions == 40, 0.0, -torch.inf)
        return found

    with mock.patch.object(Prediction, "log_probs", ending):
        next(decode_steps(*job))
        whole = decode_steps(*job)
        used = timed(lambda: [next(whole) for _ in range(64)])
        print(f"{timed(lambda: finish(decode_steps(*job, stop_at_once=4))) / used:.2f}× the blocks used")


def perplexity():
    """Texts a second of two processes of one thread, in one store, over those of one process."""

    def rate(count):
        empty_store()
        command = [sys.executable, "-m", __spec__.name, "perplexity_worker"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started = [subprocess.Popen([*command, str(number)], **pipes) for number in range(count)]
        for each in started:
            each.stdout.readline()
        return count / timed(
            lambda: ([each.stdin.close() for each in started], [each.stdout.readline() for each in started])
        )

    print(f"{rate(2) / rate(1):.2f}× one process")


def perplexity_worker(number):
    torch.set_num_threads(1)
    config = RunConfig.compose(["model=modernbert"])
    workspace, texts = config.workspace(), [f"{number} {each}" + " and so on" * 40 for each in range(65)]
    config.judge.losses(workspace, ["It"], texts[:1])
    print("ready", flush=True)
    sys.stdin.read()
    config.judge.losses(workspace, ["It"] * 64, texts[1:])
    print("done", flush=True)


def estimates():
    """Each stage's estimated time over its real one, loading included. Downloads and imports come first."""
    for job in JOBS:
        given = [*job.split(), "logger=none"]
        empty_store()
        tracemark.run(*given, "data.limit=2", "length.tokens=2", "length.block=2", "trainer.max_steps=2")
        empty_store()
        lines, config = tracemark.run(*given, "dry_run=true"), RunConfig.compose(given)
        plan = Plan(config.workspace())
        config.group("experiment").prepare(config.group("experiment").resolve(config), Job(Path(), plan))
        lines["real"] = [timed(stage.result.get) for stage in plan.stages.values()]
        sums = lines.groupby("stage")[["seconds", "real"]].sum()
        print(sums.assign(ratio=sums.seconds / sums.real).round(2))


if __name__ == "__main__":
    prepare_process()
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as scratch, bars_hidden():
        os.chdir(scratch)
        globals()[sys.argv[1]](*sys.argv[2:])
