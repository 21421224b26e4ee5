"""Works through a guide as its reader does.

| the guide has | the reader |
| --- | --- |
| a `sh` block | types each command, and leaves a server running once it is ready |
| "Save this as `NAME`" before a block | writes that file |
| a `text` block | looks for each line in what was printed. Numbers may differ, and `...` is any text |
| "stop it with Ctrl-C" or "stop both with Ctrl-C" | stops the newest server, or the newest two |
"""

import os
import re
import signal
import subprocess
import time

from support.examples import steps
from support.helpers import WHOWHERE, eventually

# What a command that runs until Ctrl-C says once it works.
READY = "Ctrl-C stops", '"listening"', "The live view is at"
# There is no container engine here. test_manifests.py applies the manifests, and runs Compose's commands.
NEEDS_CONTAINERS = re.compile(r"\b(docker|kubectl) ")
NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?")


def without_numbers(line):
    return " ".join(NUMBER.sub("0", line).split())


class Reader:
    def __init__(self, folder, receiver_url):
        """`receiver_url` takes the place of every URL in a YAML file, so that no alert leaves the test."""
        self._folder, self._receiver_url = folder, receiver_url
        self._log, self._running = folder.parent / "terminal", []
        self._log.touch()
        # A block of output shows what came after the block of output before it.
        self._unread = 0

    def follow(self, page):
        for prose, language, block in steps(page):
            for which in re.findall(r"stop (it|both) with Ctrl-C", prose):
                self._stop(2 if which == "both" else 1)
            if saved := re.search(r"Save this as `(.+?)`", prose):
                text = re.sub(r"\w+://.*", self._receiver_url, block) if language == "yaml" else block
                (self._folder / saved[1]).write_text(text)
            elif language == "sh" and not NEEDS_CONTAINERS.search(block):
                for line in block.splitlines():
                    self._type(line)
            elif language == "text":
                self._expect(block)
            else:
                assert language != "python", "a guide must say under which name to save a program"
        self._stop(len(self._running))

    def close(self):
        for process in self._running:
            process.terminate()
            process.wait()

    def _printed(self, since):
        return self._log.read_text()[since:]

    def _type(self, line):
        start, path = len(self._printed(0)), f"{WHOWHERE.parent}:{os.environ['PATH']}"
        with self._log.open("a") as log:
            process = subprocess.Popen(
                ["bash", "-c", f"exec {line}"],
                cwd=self._folder,
                env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
                stdout=log,
                stderr=log,
            )
        self._running.append(process)
        eventually(lambda: process.poll() is not None or any(map(self._printed(start).count, READY)), 200)
        if process.returncode is not None:
            self._running.pop()
            status = 1 if "# exits with 1" in line else 0
            assert process.returncode == status, f"{line}\n{self._printed(start)}"

    def _stop(self, count):
        for _ in range(count):
            process = self._running[-1]
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0, f"{process.args}\n{self._printed(0)}"
            self._running.pop()

    def _expect(self, block):
        deadline = time.monotonic() + 15
        for line in block.splitlines():
            pattern = re.escape(without_numbers(line)).replace(re.escape("..."), ".*")
            while not any(
                re.fullmatch(pattern, without_numbers(each))
                for each in self._printed(self._unread).splitlines()
            ):
                assert time.monotonic() < deadline, f"{line!r} is not in:\n{self._printed(self._unread)}"
                time.sleep(0.2)
        self._unread = len(self._printed(0))
