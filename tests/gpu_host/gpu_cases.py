"""Runs the conformance driver, with its commands served by resident runners; see resident.cc.

usage: gpu_cases.py DRIVER [the driver's arguments]
"""

from __future__ import annotations

import os
import runpy
import select
import subprocess
import sys
import tempfile
import threading
from unittest import mock


class Resident(threading.local):
    """Each thread's runner, which is replaced after a crash, a timeout or an error of CUDA's."""

    def __init__(self) -> None:
        self.environment = {**os.environ, "LD_PRELOAD": "libresident.so"}  # in its lib/
        self.process: subprocess.Popen[bytes] | None = None
        self.errors = tempfile.TemporaryFile("a+b", buffering=0)

    def run(
        self, command: list[str], *, cwd: os.PathLike[str], timeout: float, **_: object
    ) -> subprocess.CompletedProcess[bytes]:
        """Stands in for subprocess.run."""
        if self.process is None:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                command[:1],
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=self.errors,
                env=self.environment,
            )
        process = self.process
        assert process.stdin and process.stdout
        self.errors.truncate(0)
        process.stdin.write(os.fsencode("\t".join([os.fspath(cwd), *command]) + "\n"))
        if not select.select([process.stdout], [], [], timeout)[0]:
            self.stop()
            raise subprocess.TimeoutExpired(command, timeout)
        answer = process.stdout.readline()
        code = int(answer) if answer else process.wait()
        self.errors.seek(0)
        message = self.errors.read()
        if b"CUDA failed" in message:
            code = 126  # which no case takes for a refusal
        if not answer or code == 126:
            self.stop()
        return subprocess.CompletedProcess(command, code, b"", message)

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None


def main() -> None:
    resident = Resident()
    sys.argv = sys.argv[1:]
    with mock.patch("subprocess.run", resident.run):
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
