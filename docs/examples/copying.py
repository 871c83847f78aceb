"""A metric: the share of an answer's longer words that are copied from its prompt."""

import re

from tracemark import Metric, Sample


class Copying(Metric):
    higher_is_better = False
    title = "copied words"
    limits = (0, 1)

    min_letters: int = 4

    def words(self, text: str) -> list[str]:
        return [word for word in re.findall(r"\w+", text.lower()) if len(word) >= self.min_letters]

    def measure(self, sample: Sample) -> float:
        words, in_prompt = self.words(sample.text), set(self.words(sample.prompt))
        return sum(word in in_prompt for word in words) / max(len(words), 1)
