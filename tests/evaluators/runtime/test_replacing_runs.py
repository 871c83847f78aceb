"""Finished results are replaced only by finished results, whatever stops the new job."""

import errno
import json
import os
import shutil
import signal
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock

import tracemark
from tests.conftest import Run, forked, in_a_process
from tracemark.evaluators.runtime.swap import settle, swap

JOB = "experiment=generate", "model=tiny", "logger=none", "length.tokens=4", "data=file"
SINGLE, SWEEP = ("run", *JOB, "hydra.run.dir=done"), ("run", "-m", *JOB, "hydra.sweep.dir=done")
CHANGES = ("replace", "unlink", "rmdir", "mkdir", "link", "symlink")


def contents(folder="done"):
    """Every file as a reader finds it, outside the attempts."""
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    found = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
    return {name: content for name, content in found.items() if not name.startswith(".pending/")}


def prompts_by_job(folder="done"):
    return [Run(job).jsonl("samples")[0]["prompt"] for job in tracemark.load_results(folder).run]


@pytest.fixture(autouse=True)
def prompt_files():
    for name in ("old", "older", "new"):
        Path(f"{name}.csv").write_text(f"prompt\n{name}\n")


@pytest.fixture
def done(command):
    """The files of a finished run, with one of the user's."""
    assert command(*SINGLE, "data.path=old.csv").code == 0
    Path("done/notes.txt").write_text("mine")
    return contents()


@pytest.fixture
def swept(command):
    assert command(*SWEEP, "data.path=old.csv,older.csv").code == 0
    Path("done/1/notes.txt").write_text("mine")
    return contents()


def fail_at(number, failure, patch=setattr):
    """Make that change of the file system, counted from 0, call `failure` first."""
    calls = count()

    def guarded(real, *arguments, **options):
        if next(calls) == number:
            failure()
        return real(*arguments, **options)

    for name in CHANGES:
        patch(os, name, partial(guarded, getattr(os, name)))
    return calls


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


OLD = {"results.json": b"old", "0/gone.npz": b"old", "figures/roc.png": b"old"}
NEW = {"results.json": b"new", "1/added.npz": b"new", "figures/roc.png": b"new"}
MINE = {"figures/mine.png": b"mine"}


def exchange():
    swap(Path("done"), [Path("done", name) for name in OLD], Path("done/.pending/new"))


def lay_out():
    shutil.rmtree("done", ignore_errors=True)
    for name, content in (OLD | MINE | {f".pending/new/{name}": each for name, each in NEW.items()}).items():
        Path("done", name).parent.mkdir(parents=True, exist_ok=True)
        Path("done", name).write_bytes(content)


def test_an_exchange_that_is_killed_at_any_step_leaves_one_whole_set():
    seen = []
    for step in count():
        lay_out()
        if not (child := os.fork()):
            try:
                fail_at(step, kill)
                exchange()
            finally:
                os._exit(0)
        killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
        seen.append(contents())
        settle(Path("done"))
        assert contents() == seen[-1]
        assert not any(file.is_symlink() for file in Path("done").rglob("*"))
        if not killed:
            break
    turn = seen.index(NEW | MINE)
    assert 0 < turn < step
    assert seen == [OLD | MINE] * turn + [NEW | MINE] * (len(seen) - turn)


def test_an_exchange_that_meets_a_full_disk_at_any_step_loses_neither_set():
    refused = 0
    for step in count():
        lay_out()
        expected = NEW
        with pytest.MonkeyPatch.context() as patch:
            calls = fail_at(step, fill_disk, patch.setattr)
            try:
                exchange()
            except OSError:
                expected, refused = OLD, refused + 1
                assert contents("done/.pending/new") == NEW
        assert contents() == expected | MINE
        if next(calls) <= step:
            break
    assert 0 < refused < step


def test_bad_input_a_crash_a_full_disk_or_a_dry_run_leaves_the_run_as_it_was(command, monkeypatch, done):
    assert "typo.csv" in command(*SINGLE, "data.path=typo.csv").error
    assert "typo.csv" in command(*SWEEP, "data.path=typo.csv", "seed=0,1").error
    assert "seed=bad" in command(*SINGLE, "data.path=new.csv", "seed=bad").error
    with pytest.raises(tracemark.TracemarkError, match=r"typo\.csv"):
        tracemark.run(*SINGLE[1:], "data.path=typo.csv")
    with monkeypatch.context() as patch:
        patch.setattr("tracemark.evaluators.results.files.write_csv", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            command(*SINGLE, "data.path=new.csv")
    for writer in ("os.fsync", "hydra.core.utils._save_config", "os.link"):
        with monkeypatch.context() as patch:
            patch.setattr(writer, fill_disk)
            assert "No space left on device" in command(*SINGLE, "data.path=new.csv").error
    assert contents() == done
    assert command(*SINGLE, "data.path=new.csv", "dry_run=true").code == 0
    assert contents() == done | {"plan.json": Path("done/plan.json").read_bytes()}


def kill_at(name):
    """When a file of that name is about to be put in place."""
    real = os.replace
    os.replace = lambda source, target: kill() if str(target).endswith(name) else real(source, target)


def test_a_killed_job_leaves_a_run_that_every_reader_opens(command):
    marked = *SINGLE, "watermark=dgmark", "length.tokens=32"
    assert command(*marked, "data.path=old.csv").code == 0
    before, detect = contents(), ("detect", "done/samples.jsonl", "--run", "done")
    verdicts = command(*detect).lines
    for name in ("results.json", "done/samples.jsonl"):  # before its own results are whole, and within the exchange
        died = forked(*marked, "data.path=new.csv", "seed=1", prepare=partial(kill_at, name))
        assert died.returncode == -signal.SIGKILL, died.stderr
        assert contents() == before
        found = tracemark.load_results("done")
        assert (list(found.seed), [each["status"] for each in found.attrs["problems"]]) == ([0], ["unfinished"])
        assert command(*detect).lines == verdicts
    assert command("report", "done", "--no-figures").code == 0
    assert command(*marked, "data.path=new.csv").code == 0
    assert prompts_by_job() == ["new"] and not Path("done/.pending").exists()
    assert not any(file.is_symlink() for file in Path("done").rglob("*"))


def test_a_finished_job_replaces_all_of_the_run_and_none_of_the_users_files(command, done):
    reply = command(*SINGLE, "data.path=new.csv", "experiment.record=false")
    after = contents()
    assert set(after) == set(done) - {"trajectories.npz"} and after["notes.txt"] == b"mine"
    assert b"new.csv" in after[".hydra/config.yaml"] and prompts_by_job() == ["new"]
    assert ".pending" not in reply.out and not any(b".pending" in content for content in after.values())
    Path("done/trajectories.npz").write_text("mine")
    assert "trajectories.npz is not from a run" in command(*SINGLE, "data.path=old.csv").error
    assert contents() == after | {"trajectories.npz": b"mine"}


def test_a_users_file_in_a_new_folder_is_not_overwritten(command):
    Path("done").mkdir()
    Path("done/trajectories.npz").write_text("mine")
    assert "is not from a run" in command(*SINGLE, "data.path=new.csv").error
    assert command(*SINGLE, "data.path=new.csv", "experiment.record=false").code == 0
    assert Path("done/trajectories.npz").read_text() == "mine"


def test_a_sweep_that_partly_fails_is_kept_aside(command, swept):
    reply = command(*SWEEP, "data.path=new.csv,typo.csv")
    assert "typo.csv" in reply.error and contents() == swept
    (problem,) = tracemark.load_results("done").attrs["problems"]
    assert problem["job"] in reply.err
    assert (prompts_by_job(), prompts_by_job(problem["job"])) == (["old", "older"], ["new"])
    assert command(*SWEEP, "data.path=new.csv").code == 0
    assert prompts_by_job() == ["new"] and tracemark.load_results("done").attrs["problems"] == []
    assert contents("done/1") == {"notes.txt": b"mine"}


def test_a_sweep_that_finishes_again_all_that_the_earlier_one_had_takes_its_place(command):
    sweep = *SWEEP, "data.path=old.csv,late.csv,typo.csv"
    assert command(*sweep).code == 2
    shutil.copy("new.csv", "late.csv")
    assert command(*sweep).code == 2
    assert prompts_by_job() == ["old", "new"]
    assert [each["job"] for each in tracemark.load_results("done").attrs["problems"]] == ["done/2"]


@pytest.mark.slow
def test_jobs_with_names_collect_in_one_folder_but_never_share_one(command):
    named = *SWEEP, "hydra.sweep.subdir=seed${seed}"
    assert command(*named, "data.path=old.csv", "seed=0,1").code == 0
    assert command(*named, "data.path=new.csv", "seed=1").code == 0
    before = contents()
    assert "typo.csv" in command(*named, "data.path=typo.csv", "seed=0").error
    assert "two jobs would write" in command(*named, "data.path=new.csv,older.csv").error
    assert "differs between" in command(*SWEEP, "data.path=new.csv", "seed=0,1", "hydra.sweep.dir=done/${seed}").error
    assert prompts_by_job() == ["old", "new"] and contents() == before


@pytest.mark.slow
def test_a_job_of_two_processes_replaces_a_run_only_once_it_has_finished(command, forked_members, done):
    assert "typo.csv" in command(*SINGLE, "data.path=typo.csv", "devices=2").error
    assert contents() == done
    assert command(*SINGLE, "data.path=new.csv", "devices=2").code == 0
    assert Run("done").results["provenance"]["processes"] == 2 and prompts_by_job() == ["new"]
    assert json.loads(Path("done/status.json").read_text())["files"] == ["trajectories.npz"]


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launchers_sweep_replaces_another_only_once_it_has_finished(launcher, swept):
    failed = in_a_process(*SWEEP, f"launcher={launcher}", "data.path=typo.csv")
    assert failed.returncode == 2 and contents() == swept, failed.stderr
    finished = in_a_process(*SWEEP, f"launcher={launcher}", "data.path=new.csv")
    assert finished.returncode == 0, finished.stderr
    assert prompts_by_job() == ["new"] and not Path("done/.pending").exists()


def test_a_folder_that_another_command_is_writing_is_left_to_it(command):
    with FileLock("done/.pending/folder.lock"):
        assert "typo.csv" in command(*SINGLE, "data.path=typo.csv").error
        assert contents() == {}


def test_a_file_system_without_links_is_refused_before_any_work(command, monkeypatch, done):
    def unsupported(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "symlink", unsupported)
    monkeypatch.setenv("TRACEMARK_STORE", "unused")
    assert "without links" in command(*SINGLE, "data.path=new.csv").error
    assert contents() == done and not Path("unused").exists()
