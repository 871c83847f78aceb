"""The user's own prompts, with answers where they are to be fine-tuned on."""

from dataclasses import replace
from itertools import compress

from tracemark.bench.data.base import Data, Example, PromptSet, Split, describe, prepare
from tracemark.bench.data.formats.lines import fold
from tracemark.bench.data.reader import read_records, text_field
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.models.codec import Codec


class PromptFile(Data):
    """Your own prompts, with answers if they are to be fine-tuned on."""

    path: str
    """The file or folder."""
    column: str = "prompt"
    """The field of the prompts, as a name or a dotted path. In `experiment=corpus`, that of the texts."""
    answer_column: str = "answer"
    """The field of the answers to fine-tune on."""
    encoding: str | None = None
    """None reads UTF-8, and UTF-16 or UTF-32 with a byte order mark."""
    format: str | None = None
    """`jsonl`, `json`, `csv`, `tsv`, `parquet`, `text` (one prompt) or `lines`. None goes by the suffix."""

    def read(self) -> PromptSet:
        examples, places, answered = [], dict[str, str](), False
        answer = fold(self.answer_column)
        for record in read_records(self.path, self.column, self.encoding, self.format, "prompt", paired=answer):
            earlier = places.setdefault(str(record.id), record.place)
            if earlier != record.place:
                raise TracemarkError(f"{record.place}: the id {record.id!r} is also at {earlier}. Make ids unique")
            given = record.fields.get(answer)
            text = str(given) if type(given) in (int, float) else text_field(record.fields, answer, record.place)
            examples.append(Example(record.id, record.text, text))
            answered |= answer in record.fields
        if not answered and answer != "answer":
            raise TracemarkError(
                f"{self.path} has no '{self.answer_column}' field. Name the answers' field with data.answer_column, "
                "or leave that out"
            )
        return PromptSet(tuple(examples), f"file: {self.path}")

    def split(self, codec: Codec, answer_tokens: int = 0) -> Split:
        """Prompts that are too long leave after the split, so the others keep their parts at any length."""
        split = super().split(codec)
        pooled = [example for pool in split.pools.values() for example in pool]
        kept, counts = self._usable(pooled, codec, answer_tokens)
        names = {example.id for example in kept}
        pools = {part: [example for example in pool if example.id in names] for part, pool in split.pools.items()}
        return replace(split, pools=pools, counts=split.counts | counts)

    def prompts(self, codec: Codec, answer_tokens: int = 0) -> tuple[list[Example], dict[str, object]]:
        """Every row in the file's own order, duplicates included. Only empty and overlong prompts are left out."""
        corpus = self.read()
        filled = [example for example in corpus.examples if example.prompt.strip()]
        if not filled:
            raise TracemarkError(f"{self.path}: every '{self.column}' is empty")
        if empty := len(corpus.examples) - len(filled):
            notice(f"{self.path}: left out {empty} empty prompts")
        examples, cut = prepare(corpus, filled[: self.limit], codec, self.prompt_tokens)
        examples, counts = self._usable(examples, codec, answer_tokens)
        return examples, describe(corpus, {"rows": len(corpus.examples), "empty": empty, "cut": cut, **counts})

    def _usable(
        self, examples: list[Example], codec: Codec, answer_tokens: int
    ) -> tuple[list[Example], dict[str, int]]:
        room = codec.context - answer_tokens
        surely = room - len(codec.template("")) - 1  # no text has more tokens than bytes, and one for a space
        fits = [len(each.prompt.encode()) <= surely or len(codec.template(each.prompt)) <= room for each in examples]
        kept = list(compress(examples, fits))
        if long := len(examples) - len(kept):
            problem = (
                f"{self.path}: {long} prompts (such as id {examples[fits.index(False)].id}) leave no room for "
                f"{answer_tokens} answer tokens in a context of {codec.context}"
            )
            if not kept:
                raise TracemarkError(f"{problem}. Set data.prompt_tokens to cut them")
            notice(f"{problem}, and are left out. Set data.prompt_tokens to cut them instead")
        mask = codec.spell([codec.mask_id])
        if masked := sum(mask in example.prompt for example in kept if mask):
            notice(f"{self.path}: {masked} prompts contain the mask token {mask}, which is read as ordinary text")
        return kept, {"too_long": long, "with_mask_token": masked}
