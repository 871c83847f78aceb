"""A user's config file with the name of one of ours is never passed over."""

from pathlib import Path

import pytest

import tracemark
from tracemark.evaluators.config.compose import Config
from tracemark.evaluators.config.search_path import CONF


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize(
    "name", ["model/tiny.yaml", "model/tiny.yml", "model/_stand_in.yaml", "decoding/confidence.yaml", "config.yaml"]
)
def test_it_is_refused_whether_chosen_or_a_default(command, name):
    write(f"conf/{name}", "seed: 7")
    with pytest.raises(tracemark.TracemarkError, match=f"conf/{name} has the name"):
        tracemark.load_model("tiny")
    for start in (["run"], ["run", "-m"], ["check"]):
        assert f"conf/{name} has the name" in command(*start, "model=tiny").error
    assert not Path("outputs").exists()


def test_it_is_refused_at_a_studys_point_and_in_a_named_folder(command):
    write("mine/watermark/kgw.yaml", "name: kgw")
    assert "kgw.yaml has the name" in command("run", "--config-dir", "mine", "experiment=false_positives").error


def test_an_unchanged_copy_and_an_unused_file_do_no_harm():
    write("conf/model/tiny.yaml", (CONF / "model/tiny.yaml").read_text() + "# a comment\n")
    write("conf/attack/shuffle.yaml", "_target_: mine.py:Shuffle")
    assert tracemark.load_model("tiny").name == "tiny"


def test_another_apps_files_clash_only_where_they_are_chosen():
    write("conf/config.yaml", "learning_rate: 0.1")
    write("conf/logger/wandb.yaml", "project: theirs")
    assert Config.compose([]).values["logger"]["project"] is None
    with pytest.raises(tracemark.TracemarkError, match="has the name"):
        Config.compose(["logger=wandb"])
