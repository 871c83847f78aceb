"""The user's own prompts, with answers where they are to be fine-tuned on."""

from bench.data.base import Corpus, Data, Example, describe, prepare
from bench.data.reader import read_records, text_field
from bench.errors import TracemarkError
from bench.models.codec import Codec
from bench.progress import log


class File(Data):
    path: str
    column: str = "prompt"
    answer_column: str = "answer"
    encoding: str | None = None

    def read(self) -> Corpus:
        examples, places = [], dict[str, str]()
        for record in read_records(self.path, self.column, self.encoding):
            if (earlier := places.setdefault(str(record.id), record.place)) != record.place:
                raise TracemarkError(f"{record.place}: the id {record.id!r} is also at {earlier}. Make ids unique")
            fields = {name: str(v) if type(v) in (int, float) else v for name, v in record.fields.items()}
            examples.append(Example(record.id, record.text, text_field(fields, self.answer_column, record.place)))
        return Corpus(tuple(examples), f"file: {self.path}")

    def prompts(self, codec: Codec) -> tuple[list[Example], dict[str, object]]:
        """Every row in the file's own order, duplicates included. Only empty prompts are left out."""
        corpus = self.read()
        filled = [example for example in corpus.examples if example.prompt.strip()]
        if not filled:
            raise TracemarkError(f"{self.path}: every '{self.column}' is empty")
        if empty := len(corpus.examples) - len(filled):
            log.warning("%s: left out %d empty prompts", self.path, empty)
        examples, cut = prepare(corpus, filled[: self.limit], codec, self.prompt_tokens)
        return examples, describe(corpus, {"rows": len(corpus.examples), "empty": empty, "cut": cut})
