"""The grader's side of a sandbox: start its server, and have it fork and end kernels."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory, TemporaryFile

from d2l_ext.classroom.sandbox import bubblewrap, server
from d2l_ext.classroom.sandbox.limits import Walls
from d2l_ext.classroom.sandbox.pythons import Python
from d2l_ext.errors import UserError

_CLEARING_SECONDS = 10
# The environment's own launcher is out of sight, so the server is told which one it runs in.
_START = "import sys; sys.prefix = sys.exec_prefix = {!r}; import {} as server; server.main()"
_SETTINGS = {
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "NBGRADER_EXECUTION": "autograde",
    **{f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "NUMBA")},  # a core for each
}


class Forks:
    """One server, started when first needed and replaced if a submission leaves a trace."""

    def __init__(self, python: Python, imports: list[str], megabytes: int, walls: Walls) -> None:
        self._python, self._hiding = python, walls.hiding
        self._settings = {"megabytes": megabytes, "imports": imports, "user": walls.user}
        self._process: subprocess.Popen | None = None
        self._cleanup = ExitStack()
        self._ready = self._aborted = False

    def launch(self) -> None:
        """Does not wait, so that two servers can load their libraries at once."""
        if self._process:
            return
        keep, python = self._cleanup.enter_context, self._python
        walls = [] if self._hiding is None else bubblewrap.command(python, self._hiding)
        scratch = str(bubblewrap.SCRATCH) if walls else keep(TemporaryDirectory())
        start = _START.format(str(python.prefix), server.__name__)
        environment = _SETTINGS | {  # nothing of the instructor's, which may hold tokens
            **{"PATH": f"{bubblewrap.PROGRAMS}:/usr/bin:/bin", "HOME": scratch, "TMPDIR": scratch},
            **{"USER": "student", "D2L_EXT_BACKEND": python.backend},
            "PYTHONPATH": os.pathsep.join(map(str, [bubblewrap.PACKAGE.parent, *python.libraries])),
            "SERVER": json.dumps({**self._settings, "scratch": scratch}),
        }
        self._control, theirs = socket.socketpair()
        self._errors, self._ready = keep(TemporaryFile()), False  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [*walls, str(python.program), "-S", "-P", "-c", start, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the grader to handle
            )

    def start_kernel(self, *connections: Connection) -> None:
        if self._aborted or not (self._ready or self._control.recv(64)):
            self._errors.seek(0)
            cause = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"Python did not start in the sandbox: {cause}")
        self._ready = True
        socket.send_fds(self._control, [b"+"], [connection.fileno() for connection in connections])

    def end_kernel(self) -> str | None:
        """The limit for which the server stopped it, if it did."""
        try:
            self._control.settimeout(_CLEARING_SECONDS)
            self._control.sendall(b"-")
            report = json.loads(self._control.recv(1024))
        except (OSError, ValueError):
            report = {"excess": None, "reusable": False}
        if not report["reusable"]:
            self.close()
        return report["excess"]

    def abort(self) -> None:
        """From another thread: end the kernel at once."""
        self._aborted = True
        if self._process:
            with suppress(OSError):
                self._control.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self._process:
            self._control.close()  # the server ends its kernel and leaves
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self._process.kill()
            self._process.wait()
            self._process = None
        self._cleanup.close()


class Spawns(Forks):
    """For a Mac or Windows, which cannot fork safely: a new Python for each kernel, unwatched."""

    def launch(self) -> None:
        pass

    def start_kernel(self, *connections: Connection) -> None:
        scratch = self._cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        work = (connections, scratch, {**_SETTINGS, "D2L_EXT_BACKEND": self._python.backend})
        (kernel := get_context("spawn").Process(target=server.run_once, args=work)).start()
        self._cleanup.callback(kernel.join)
        self._cleanup.callback(kernel.kill)

    abort = end_kernel = Forks.close
