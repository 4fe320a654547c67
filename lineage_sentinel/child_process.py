"""Starts one of our modules as a process that ends with its parent, with a pipe between them.

The module is run afresh. A fork would copy locks that other threads hold, and `multiprocessing`
would import the parent's main module again.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection, Pipe


class ChildProcess:
    """The parent's handle. Once the process has died, its `pipe` raises EOFError or OSError."""

    def __init__(self, module: str, pass_fds: Sequence[int] = ()) -> None:
        self.pipe, theirs = Pipe()
        given_path = os.environ.get("PYTHONPATH", "")
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno()), given_path],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.PIPE,  # never written: it closes when the parent ends
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *pass_fds],
                # Out of the reach of the terminal's Ctrl-C. A session of its own would do that
                # too, but Linux may share the CPU out by sessions, whatever their priority.
                process_group=0,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        """Safe from any thread. A call that is under way then raises."""
        self._process.kill()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self.pipe.close()


def connect_to_parent() -> Connection:
    """What the child calls first."""
    outlive(signal.SIGINT)
    # A program that it starts, such as dbt in an environment of its own, must not get our path.
    if given_path := sys.argv[2]:
        os.environ["PYTHONPATH"] = given_path
    else:
        del os.environ["PYTHONPATH"]
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return Connection(int(sys.argv[1]))


def outlive(ending: signal.Signals) -> None:
    """Unlike `SIG_IGN`, this is not handed down to the programs that the process starts."""
    signal.signal(ending, lambda *_: None)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
