"""A real terminal for tests: bash, with job control, in a tmux server of its own."""

import os
import shutil
import subprocess
import tempfile

from tests.harness import wait_for
from tests.needs import lacking

PROMPT = "ready>"


class Terminal:
    def __init__(self, folder, variables):
        self._folder = folder
        self._variables = variables | {"PS1": f"{PROMPT} ", "LANG": "C.UTF-8", "HISTFILE": os.devnull}

    def __enter__(self):
        if not shutil.which("tmux"):
            lacking("tmux is not installed (apt-get install tmux)")
        self._sockets = tempfile.TemporaryDirectory()  # A socket's path must be short, and pytest's are long.
        self.tmux("-f", os.devnull, "new-session", "-d", "-x", "120", "-y", "50", "bash", "--norc", "--noprofile")
        self.wait_for(PROMPT)
        return self

    def __exit__(self, *_):
        print(self.screen)  # pytest shows it after a failure.
        self.tmux("kill-server")
        self._sockets.cleanup()

    def tmux(self, *arguments):
        command = ["tmux", "-S", f"{self._sockets.name}/tmux", *arguments]
        return subprocess.check_output(command, cwd=self._folder, env=self._variables, text=True)

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p", "-J")

    def wait_for(self, text):
        return wait_for(lambda: text in (screen := self.screen) and screen)

    def press(self, key):
        self.tmux("send-keys", key)

    def type(self, line):
        """Enters a line as a marked paste. After keys that come this fast, Codex would take Enter for more text."""
        self.tmux("set-buffer", line, ";", "paste-buffer", "-p")
        self.wait_for(line[-20:])
        self.press("Enter")
