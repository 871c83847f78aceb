"""The lines of samples.jsonl."""

from typing import Any

from bench.decoding.generate import Generation
from bench.watermarks.detectors import Detector
from bench.watermarks.keys import environment_key

SHOWN = 8  # samples of each generation that also carry what the report's viewer draws


def sample_lines(generation: Generation, detector: Detector | None = None) -> list[dict[str, Any]]:
    codec, lines = generation.codec, []
    for index, example in enumerate(generation.examples):
        ids = generation.arrays["token_ids"][index].tolist()
        line = {
            "id": example.id,
            "watermark": generation.watermark,
            "generation": generation.name,
            "prompt": example.prompt,
            "prompt_ids": generation.prompt_ids[index],
            "text": generation.texts[index],
            "token_ids": ids,
            "commit_step": generation.arrays["commit_step"][index].tolist(),
        }
        if index < SHOWN:
            answer = codec.answer_ids(ids)
            evidence = detector.test(environment_key(), answer) if detector else None
            line |= {"pieces": codec.pieces(answer), "marks": evidence.marks.tolist() if evidence else None}
        lines.append(line)
    return lines
