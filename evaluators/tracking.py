"""W&B mirrors a run's files. If it fails, the job goes on and says so."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.errors import first_line
from bench.progress import log
from bench.settings import Settings
from evaluators.config import flatten
from evaluators.results import Outcome

SAMPLE_ROWS = 200


class Logger(Settings):
    enabled: bool = True
    project: str | None = None
    """None leaves it to WANDB_PROJECT, and then is `tracemark`."""
    entity: str | None = None
    name: str | None = None
    group: str | None = None
    tags: tuple[str, ...] = ()


class Tracker:
    """One W&B run. The user's WANDB_MODE and login decide where it goes; with no login it is offline."""

    def __init__(self) -> None:
        self.run: Any = None
        self.failure: str | None = None
        self._curves: set[str] = set()

    def start(
        self, logger: Logger, folder: Path, config: dict[str, Any], job_type: str, overrides: Sequence[str]
    ) -> None:
        if not logger.enabled:
            return
        with self._guarded():
            import wandb

            name = " ".join(each for each in overrides if not each.startswith("logger")) or job_type
            settings = wandb.setup().settings
            offline = settings.mode == "online" and not wandb.login(prompt=False, verify=False)
            self.run = wandb.init(
                project=logger.project or settings.project or "tracemark",
                entity=logger.entity,
                name=logger.name or settings.run_name or name,
                group=logger.group,
                tags=logger.tags or None,
                job_type=job_type,
                config=flatten(config),
                dir=folder,
                mode="offline" if offline else None,
                reinit="create_new",
                settings=wandb.Settings(console="off"),
            )

    def curve_point(self, variant: str, point: dict[str, float]) -> None:
        """Each variant's losses are drawn against its own step."""
        if self.run:
            with self._guarded():
                if variant not in self._curves:
                    self._curves.add(variant)
                    self.run.define_metric(f"{variant}/*", step_metric=f"{variant}/step")
                self.run.log({f"{variant}/{name}": value for name, value in point.items()})

    def publish(self, outcome: Outcome, cost: dict[str, Any], files: Sequence[Path]) -> None:
        if not self.run:
            return
        with self._guarded():
            import wandb

            first = outcome.table[0]
            self.run.log({name: value for name, value in first.items() if isinstance(value, int | float)})
            self.run.summary.update(first | flatten(cost, "cost/"))
            media = {"results": _table(outcome.table)}
            if outcome.samples:
                texts = [{key: str(s[key]) for key in ("id", "watermark", "prompt", "text")} for s in outcome.samples]
                media["samples"] = _table(texts[:SAMPLE_ROWS])
            for file in files:
                if file.suffix == ".png":
                    media[f"figures/{file.stem}"] = wandb.Image(str(file))
                elif file.suffix == ".html":
                    media[f"figures/{file.stem}"] = wandb.Html(file.read_text(encoding="utf-8"), inject=False)
            self.run.log(media)

    def finish(self, failed: bool) -> None:
        if self.run:
            with self._guarded():
                self.run.finish(exit_code=int(failed))

    def whereabouts(self) -> str | None:
        if self.failure:
            return f"incomplete ({self.failure})"
        if not self.run or self.run.disabled:
            return None
        return f"offline; upload with `wandb sync {Path(self.run.dir).parent}`" if self.run.offline else self.run.url

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the client raises, the results matter more
            if not self.failure:
                self.failure = first_line(error)
                log.warning("W&B failed (%s). The job goes on, and its files are unaffected", self.failure)


def _table(rows: Sequence[dict[str, Any]]) -> Any:
    import wandb

    columns: list[Any] = list(dict.fromkeys(name for row in rows for name in row))
    return wandb.Table(columns=columns, data=[[row.get(name) for name in columns] for row in rows])
