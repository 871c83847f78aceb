import logging

import pytest

from tracemark.bench.execution.progress import progress
from tracemark.evaluators.runtime.library_logs import quieten_libraries

LIBRARY, OWN = "/env/lib/site-packages/library/client.py", "/home/me/method.py"


def emit(name, level, file):
    logger = logging.getLogger(name)
    logger.handle(logger.makeRecord(name, level, file, 1, "a message", (), None))


@pytest.mark.parametrize(
    ("level", "file", "shown"),
    [
        (logging.INFO, LIBRARY, False),
        (logging.WARNING, LIBRARY, False),
        (logging.ERROR, LIBRARY, True),
        (logging.WARNING, OWN, True),
    ],
)
def test_of_a_librarys_lines_only_its_errors_are_shown(level, file, shown, capsys):
    quieten_libraries()
    emit("library.client", level, file)
    assert capsys.readouterr().err == ("library.client: a message\n" if shown else "")


def test_a_line_that_its_own_logger_prints_is_not_repeated(capsys):
    quieten_libraries()
    emit("tracemark", logging.ERROR, OWN)
    assert capsys.readouterr().err == "a message\n"


def test_a_sweep_shows_its_jobs_and_a_librarys_error_and_none_of_hydras_lines(command, monkeypatch):
    def job(*_):
        emit("httpx", logging.INFO, LIBRARY)
        emit("httpx", logging.ERROR, LIBRARY)

    monkeypatch.setattr("tracemark.evaluators.runtime.runner.run_job", job)
    reply = command("run", "-m", "logger=none", "seed=3,4")
    jobs = ["Job 0: logger=none seed=3", "httpx: a message", "Job 1: logger=none seed=4", "httpx: a message"]
    assert (reply.out, reply.err.splitlines()) == ("", ["Starting a sweep of 2 jobs", *jobs])


def test_progress_in_a_log_file_is_one_plain_line(capsys):
    with progress("decode", 50, unit="texts") as bar:
        for _ in range(50):
            bar.update()
    assert capsys.readouterr().err == "decode: 50/50 texts\n"
