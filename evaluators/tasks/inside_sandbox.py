"""Runs inside the sandbox, on the standard library alone: sets the limits, runs the code, reports on a pipe."""

import json
import os
import resource
import sys

NOBODY = 65534
OUTPUT_BYTES = 1 << 20


def main() -> None:
    job = json.load(sys.stdin)
    if job["drop_root"]:  # root is exempt from the limit on processes
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    output = os.open("output", os.O_WRONLY | os.O_CREAT)
    limits = {
        resource.RLIMIT_AS: job["memory_mb"] << 20,
        resource.RLIMIT_CPU: job["seconds"],
        resource.RLIMIT_FSIZE: OUTPUT_BYTES,
        resource.RLIMIT_NPROC: 0,
        resource.RLIMIT_NOFILE: 64,
        resource.RLIMIT_CORE: 0,
    }
    for name, most in limits.items():
        hard = most + 1 if name == resource.RLIMIT_CPU else most  # so that SIGXCPU precedes the kill
        resource.setrlimit(name, (most, hard))
    os.write(job["pipe"], b"ready\n")
    os.dup2(output, 1)
    os.dup2(output, 2)
    verdict, namespace = job["passed"], {"__name__": "solution"}
    try:
        for source in job["sources"]:
            exec(compile(source, "<solution>", "exec"), namespace)
    except AssertionError:
        verdict = "wrong"
    except BaseException as error:
        verdict = type(error).__name__[:80]
    os.write(job["pipe"], verdict.encode())
    os._exit(0)


if __name__ == "__main__":
    main()
