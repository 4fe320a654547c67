"""Starts a Python process in milliseconds, by forking one that has already done the imports.

What comes of it is a real process, with its own id, files, signals and exit status.
"""

import atexit
import gc
import importlib
import os
import pickle
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from contextlib import suppress
from fcntl import F_DUPFD, fcntl
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# As they are before any test changes them, since later tests share the process that forks.
_PYTHON, _FIRST_ENVIRONMENT = sys.executable, dict(os.environ)
# The modules that can be run, and what each nearly always imports.
IMPORTS = {
    "lineage_sentinel": ("lineage_sentinel.cli.main", "lineage_sentinel.web.server"),
    "lineage_sentinel.server.reader_process": ("lineage_sentinel.server.answers",),
    "lineage_sentinel.workers.child": (
        "lineage_sentinel.warehouse.measure",
        "lineage_sentinel.warehouse.gx",
    ),
}


class Forked:
    """`python -u -m MODULE` in a group of its own, with as much of `Popen` as the tests use.

    `files` says which of our descriptors it gets, by its own number for each.
    """

    def __init__(self, module, arguments, *, env, cwd, files):
        self.returncode, self._module, self._reading = None, module, threading.Lock()
        self._news, theirs = socket.socketpair()
        with theirs, Path(os.devnull).open("r+") as nowhere:
            files = dict.fromkeys((0, 1, 2), nowhere.fileno()) | files
            socket.send_fds(_template(module), [b"."], [theirs.fileno(), *files.values()])
        self._news.sendall(pickle.dumps((module, arguments, dict(env), cwd, list(files))))
        self.pid = self._next_number()

    def poll(self):
        with self._reading:
            if self.returncode is None and self._has_news():
                self.returncode = self._next_number()
                self._news.close()
        return self.returncode

    def wait(self, timeout=float("inf")):
        give_up = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > give_up:
                raise subprocess.TimeoutExpired(self._module, timeout)
            time.sleep(0.005)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _has_news(self):
        poller = select.poll()
        poller.register(self._news, select.POLLIN)
        return bool(poller.poll(0))

    def _next_number(self):
        number = self._news.recv(4, socket.MSG_WAITALL)
        assert number, "the process that forks has ended"
        return int.from_bytes(number, signed=True)


class ForkedChild(Forked):
    """Takes the arguments that `ChildProcess` gives `Popen`."""

    def __init__(self, command, *, env, stdin, stdout, pass_fds, process_group):
        _, safe_path, flag, module, *arguments = command
        assert (safe_path, flag, process_group) == ("-P", "-m", 0)
        assert (stdin, stdout) == (subprocess.PIPE, subprocess.DEVNULL)
        self._stdin, theirs = socket.socketpair()
        with theirs:
            files = {0: theirs.fileno(), 2: 2} | {number: number for number in pass_fds}
            super().__init__(module, arguments, env=env, cwd=Path.cwd(), files=files)

    def communicate(self):
        self._stdin.close()
        self.wait()


class ForkingSubprocess:
    """Stands for `subprocess` in `lineage_sentinel.child_process`."""

    PIPE, DEVNULL = subprocess.PIPE, subprocess.DEVNULL

    @staticmethod
    def Popen(command, **options):
        return (ForkedChild if command[3] in IMPORTS else subprocess.Popen)(command, **options)


@cache
def _template(module):
    """The socket of a process that has imported what the module needs. It ends with ours."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [_PYTHON, "-u", "-m", __name__, str(theirs.fileno()), *IMPORTS[module]],
            cwd=_ROOT,
            env=_FIRST_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            process_group=0,
        )
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _take_orders(orders):
    """Returns only in a new process, with the module that it is to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        message, files, *_ = socket.recv_fds(orders, 1, 16)
        if not message:
            os._exit(0)
        if os.fork() == 0:
            orders.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return _start(socket.socket(fileno=files[0]), files[1:])
        for file in files:
            os.close(file)


def _start(news, files):
    with news.makefile("rb") as order:
        module, arguments, env, folder, numbers = pickle.load(order)
    if pid := os.fork():
        _watch(pid, news, files)
    news.close()
    os.setpgid(0, 0)
    _renumber(files, numbers)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    given = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.path += [one for one in given if one not in sys.path]
    sys.argv = [module, *arguments]
    return module


def _watch(pid, news, files):
    """Only a parent learns an exit status, so this process stays to pass it on."""
    try:
        for file in files:
            os.close(file)
        # The tests' process writes nothing more. If it ends, as at Ctrl-C, so must the child.
        threading.Thread(target=lambda: news.recv(1) or os.kill(pid, signal.SIGKILL)).start()
        news.sendall(pid.to_bytes(4))
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        news.sendall(status.to_bytes(4, signed=True))
    finally:
        os._exit(0)


def _renumber(files, numbers):
    aside = [fcntl(file, F_DUPFD, max(numbers) + 1) for file in files]
    for file in files:
        os.close(file)
    for file, number in zip(aside, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)


if __name__ == "__main__":
    gc.disable()
    for name in sys.argv[2:]:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    chosen = _take_orders(socket.socket(fileno=int(sys.argv[1])))
    warnings.filterwarnings("ignore", ".* found in sys.modules", RuntimeWarning, "runpy")
    runpy.run_module(chosen, run_name="__main__", alter_sys=True)
