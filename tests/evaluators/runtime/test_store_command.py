"""`tracemark store`: listing and pruning."""

import os
import time
from pathlib import Path

from filelock import FileLock


def test_the_store_is_listed_and_pruned_only_on_request(command, run):
    kept, other = (run("experiment=generate", f"decoding={order}") for order in ("margin", "entropy"))
    run("experiment=train", "trainer.max_steps=1")
    listed = command("store").lines
    assert [line["kind"] for line in listed] == ["train", "generate", "generate"]
    assert sum(line["bytes"] for line in listed) == sum(
        f.stat().st_size for f in Path("store").rglob("*") if f.is_file()
    )
    assert "say what to prune" in command("store", "prune", "--yes").error
    assert len(command("store", "prune", "--all").lines) == len(command("store", "list").lines) == 3
    assert command("store", "prune", "--older-than", "1", "--yes").lines == []

    trained = Path("store/train") / listed[0]["stage"]
    with FileLock(trained / ".lock"):  # as a running job would
        (gone,) = command("store", "prune", "--keep", kept.folder, "--yes").lines
    assert [gone["stage"]] == list(other.results["provenance"]["stages"])
    os.utime(trained / "stage.json", (time.time() - 3 * 86400,) * 2)
    assert [line["kind"] for line in command("store", "prune", "--older-than", "2", "--yes").lines] == ["train"]
    assert run("experiment=generate", "decoding=margin").cost["forward_passes"] == 0
    assert run("experiment=generate", "decoding=entropy").jsonl("samples") == other.jsonl("samples")
