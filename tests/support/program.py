"""Drive a PraisonAI program in a process of its own, with the library loaded as it is in a pod, or without it."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from learnpolicy.bootstrap import SITE_DIRECTORY
from tests.support.starting import start

SCRIPT = Path(__file__).with_name("agent_program.py")


class Program:
    """`run` executes code beside the functions of agent_program.py, and gives the value of its last expression."""

    def __init__(self, directory: Path, *, python=sys.executable, attached=True, env=None, **how) -> None:
        """`how` is the `launcher` or `fresh` of `start`."""
        directory.mkdir(parents=True, exist_ok=True)
        self._log = directory / "stderr.log"
        self._log_start = 0
        own = {
            "HOME": str(directory),
            "PYTHONPATH": SITE_DIRECTORY if attached else "",
            "OPENAI_API_KEY": "ambient-key",
        }
        self._env = {**os.environ, **own, "PRAISONAI_HOME": str(directory / ".praisonai"), **(env or {})}
        with self._log.open("wb") as log:
            self.process = start(
                *(python, "-c", f"import runpy; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"),
                cwd=directory,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                **how,
            )

    def send(self, source: str, **values) -> None:
        """Start code from which no answer will come."""
        print(json.dumps([textwrap.dedent(source), values]), file=self.process.stdin, flush=True)

    def run(self, source: str, **values):
        self.send(source, **values)
        line = self.process.stdout.readline()
        assert line, f"The program ended:\n{self.log}"
        answer = json.loads(line)
        assert "error" not in answer, f"{answer['error']}\n{self.log}"
        return answer["value"]

    def begin(self, directory: Path, model_url: str) -> "Program":
        """Start afresh in another directory. Tests share a process, as importing PraisonAI takes seconds."""
        self._log_start = self._log.stat().st_size
        env = {**self._env, "PRAISONAI_HOME": str(directory / ".praisonai"), "OPENAI_BASE_URL": model_url}
        afresh = "forget(); os.chdir(directory); os.environ.clear(); os.environ.update(env)"
        self.run(afresh, directory=str(directory), env=env)
        return self

    @property
    def log(self) -> str:
        return self._log.read_bytes()[self._log_start :].decode(errors="replace")

    def finish(self, timeout: float = 60) -> int:
        """Let the program reach its end, and give its exit status."""
        self.process.stdin.close()
        return self.process.wait(timeout)

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *details) -> None:
        with self.process:
            self.process.kill()
