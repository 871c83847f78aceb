"""Runs model-written Python with no network, home folder or environment, and within limits."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import PositiveInt

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.progress import notice
from tracemark.bench.settings import Settings
from tracemark.evaluators.tasks.base import CORRECT

SYSTEM = ("/usr", "/bin", "/lib", "/lib64")
SCRATCH_BYTES = 1 << 24
WALL_TIME = 3  # times the CPU limit: a busy machine must not fail a right answer
PYTHON_FLAGS = ("-S", "-s", "-B", "-X", "utf8", "-c")
ENVIRONMENT = {"PYTHONHASHSEED": "0"}
WORKS = "import collections, hashlib, itertools, math, random, re, typing; open('scratch', 'w').close()"
CONFINED = """
import os
for attempt in (os.fork, lambda: open('/outside', 'w')):
    try:
        attempt()
    except OSError:
        continue
    os._exit(1)
"""


class _Runner(NamedTuple):
    command: tuple[str, ...]
    drop_root: bool = False


class Sandbox(Settings):
    seconds: PositiveInt = 10
    """The CPU time that an answer's code may take. On the clock it has three times that, plus 5."""
    memory_mb: PositiveInt = 1024
    """The memory that it may take."""
    allow_unisolated: bool = False
    """Where bubblewrap does not work, run the code with your own rights, network and files."""

    def identity(self) -> dict[str, Any]:
        python = ".".join(map(str, sys.version_info[:2]))
        return {"seconds": self.seconds, "memory_mb": self.memory_mb, "python": python, "isolated": self.check()}

    def check(self) -> bool:
        """Whether the code will be isolated. A runner that cannot run right code is an error."""
        isolated = isinstance(_isolated(), _Runner)
        if not isolated and not self.allow_unisolated:
            raise TracemarkError(
                f"model-written code must run isolated, and bubblewrap does not work here ({_isolated()}). Install "
                "it, or accept the risk with task.sandbox.allow_unisolated=true"
            )
        if not isolated:
            notice("Model-written code runs WITHOUT isolation, as task.sandbox.allow_unisolated allows")
        if (verdict := _trial(self, self._runner())) != CORRECT:
            raise TracemarkError(f"the code runner fails a program that is right ({verdict}). Raise its limits")
        return isolated

    def run(self, sources: Sequence[str]) -> str:
        """`correct` only if the last source runs to its end; else `wrong`, `timeout`, `exited` or the error's name."""
        return _run(self, self._runner(), sources)

    def _runner(self) -> _Runner:
        if isinstance(found := _isolated(), _Runner):
            return found
        if not self.allow_unisolated:
            self.check()
        return _Runner((sys.executable,))


@cache
def _trial(limits: Sandbox, runner: _Runner) -> str:
    return _run(limits, runner, [WORKS])


@cache
def _isolated() -> _Runner | str:
    """The first way of calling bubblewrap that both runs and confines a probe, or why none does."""
    if not (program := shutil.which("bwrap")):
        return "bwrap is not on the PATH"
    prefix, python = Path(sys.base_prefix).resolve(), Path(sys.executable).resolve()
    mounts = [part for folder in SYSTEM for part in ("--ro-bind-try", folder, folder)]
    if not python.is_relative_to("/usr") and python.is_relative_to(prefix):  # it may lie in the home folder
        mounts += ["--ro-bind", str(prefix), "/python", "--setenv", "LD_LIBRARY_PATH", "/python/lib"]
        python = "/python" / python.relative_to(prefix)
    usage = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    if "--size" in usage:
        mounts += ["--size", str(SCRATCH_BYTES)]
    mounts += ["--perms", "1777", "--tmpfs", "/tmp"]
    mounts += ["--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
    shared = program, "--die-with-parent", "--new-session", "--cap-drop", "ALL"
    apart = [f"--unshare-{name}" for name in ("ipc", "pid", "net", "uts")]
    runners = [_Runner((*shared, "--unshare-all", *mounts, str(python)))]
    if os.geteuid() == 0:
        may_drop_root = "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"
        runners.insert(0, _Runner((*shared, *apart, *may_drop_root, *mounts, str(python)), drop_root=True))
    for runner in runners:
        try:
            reason = _run(Sandbox(), runner, [WORKS, CONFINED])
            if reason == CORRECT:
                return runner
        except TracemarkError as error:
            reason = str(error)
    return reason


def _run(limits: Sandbox, runner: _Runner, sources: Sequence[str]) -> str:
    script = (files("tracemark.evaluators.tasks") / "inside_sandbox.py").read_text(encoding="utf-8")
    passed, late = secrets.token_hex(), False  # only a program that reaches its end reports this word
    reading, writing = os.pipe()
    job = {"sources": list(sources), "pipe": writing, "passed": passed, "drop_root": runner.drop_root}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            command = [*runner.command, *PYTHON_FLAGS, script]
            with subprocess.Popen(
                command, cwd=scratch, env=ENVIRONMENT, pass_fds=[writing], start_new_session=True, **pipes
            ) as process:
                try:
                    message = json.dumps(job | limits.model_dump()).encode()
                    complaint = process.communicate(message, WALL_TIME * limits.seconds + 5)[1]
                except subprocess.TimeoutExpired:
                    late, complaint = True, b"it did not start in time"
                finally:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
        os.write(writing, b"\n")  # so that the read cannot block
        state, _, verdict = os.read(reading, 4096).decode(errors="replace").strip().partition("\n")
    except OSError as error:
        raise TracemarkError(f"the code runner did not start: {first_line(error)}") from error
    finally:
        os.close(reading)
        os.close(writing)
    if state != "ready":
        said = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise TracemarkError(f"the code runner did not start: {said or f'exit status {process.returncode}'}")
    if late or process.returncode in (-signal.SIGXCPU, 128 + signal.SIGXCPU):
        return "timeout"
    if verdict == passed:
        return CORRECT
    return "exited" if verdict in ("", CORRECT, "SystemExit") else verdict
