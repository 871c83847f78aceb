"""A job fetches the models that it runs and no others, before it decodes."""

import pytest

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import hub


@pytest.mark.parametrize(
    "job",
    [
        "experiment=watermark attack=delete meaning.path=./absent",
        "experiment=watermark attack=paraphrase attack.path=./absent",
        "experiment=watermark attack=rewrite attack.path=./absent",
        "experiment=quickstart judge.path=./absent",
    ],
)
def test_an_absent_model_stops_the_job_before_any_work(command, tmp_path, job):
    assert "./absent is not a folder" in command("run", "model=tiny", "logger=none", *job.split()).error
    assert not list(tmp_path.glob("store/*/*"))


def test_custom_candidates_need_no_weights_of_the_jobs_own_model(run, monkeypatch):
    def locate(path, revision=None, weights=True, real=hub.locate):
        if "roberta" in path:
            raise TracemarkError(f"{path} was fetched")
        return real(path, revision, weights)

    monkeypatch.setattr(hub, "locate", locate)
    job = "experiment=attribution model=distilroberta scenario=custom scenario.models=[tiny,tiny_deep] length.tokens=4"
    assert run(*job.split(), "data.limit=2").rows[0]["model"] == "tiny+tiny_deep"
