"""Follows a quick start as its reader would, so that the page's own commands are what is tested.

A `sh` block is typed. A block whose first line is `# some/file.ext` is a file to write by hand.
A `text` block shows output. A step is all the blocks under one `##` heading.
"""

import os
import re
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parents[2] / "docs/start"
_PART = re.compile(r"^## (?:\d+\. )?([^\n]+)$|^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r"# (\S+\.\w+)\n")


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file(self):
        named = self.language not in ("sh", "text") and _FILE.match(self.text)
        return named[1] if named else None


def read_steps(page, replacing=None):
    """The blocks by heading, less its number. `replacing` swaps text such as a port."""
    text = (DOCS / page).read_text("utf-8")
    for old, new in (replacing or {}).items():
        assert old in text, f"{page} no longer says {old!r}"
        text = text.replace(old, new)
    steps, blocks = {}, []
    for heading, language, body in _PART.findall(text):
        if heading:
            blocks = steps[heading] = []
        else:
            blocks.append(Block(language, body))
    return steps


def lines_by_hand(steps):
    """The lines of the files that the reader writes, less each one's name."""
    files = (block for blocks in steps.values() for block in blocks if block.file)
    return [line for block in files for line in block.text.splitlines()[1:] if line.strip()]


class Terminal:
    """Use it in a `with`. `cd` and `export` last from one block to the next."""

    def __init__(self, folder, env, scratch):
        self.folder, self.env = Path(folder), dict(env)
        self._scratch = Path(scratch)
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process, log in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
            process.wait(30)
            print(log.read_text())  # pytest shows it if the test failed

    def follow(self, blocks, status=0):
        """Writes a step's files and runs its commands. Returns what they printed."""
        printed = ""
        for block in blocks:
            if block.file:
                path = self.folder / block.file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(block.text)
            elif block.language == "sh":
                printed += self.run(block.text, status)
        return printed

    def run(self, script, status=0):
        """Stops at the first command that fails."""
        saved = self._scratch / "environment"
        ended = subprocess.run(
            ["bash", "-ec", f"trap 'env -0 > \"$0\"' EXIT\n{script}", saved],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert ended.returncode == status, f"{script}\n{ended.stdout}"
        self.env = dict(pair.split("=", 1) for pair in saved.read_text().split("\0") if pair)
        self.folder = Path(self.env["PWD"])
        return ended.stdout

    def start(self, script):
        """Leaves it running, as in a second terminal. Returns the file that takes its output."""
        log = self._scratch / f"terminal-{len(self._started)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                ["bash", "-ec", script],
                cwd=self.folder,
                env={**self.env, "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._started.append((process, log))
        return log


def assert_shown(blocks, printed):
    """The page's sample output is real, but for its times and what it cuts with an ellipsis."""
    [sample] = [block.text for block in blocks if block.language == "text"]
    for line in sample.splitlines():
        for part in re.split(r"…|\d{4}-\d\d-\d\d \d\d:\d\d", line):
            assert " ".join(part.split()) in " ".join(printed.split())
