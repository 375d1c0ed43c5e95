"""The main job with no cluster: cap, flush, recall, prune, erase. Both the demo and a test run it.

It imports only what the project and PraisonAI install, so that the demo need not wait for the tests' packages.
"""

import functools
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests

from hack.paths import ROOT
from hack.shell import free_port
from hack.waiting import until
from tests.stories import steps
from tests.stories.steps import CAP, HERS, HIS, LEARNT, STORES, contents, saved_facts
from tests.support.command import LEARNPOLICY, learnpolicy
from tests.support.example_agent import Agent
from tests.support.model_server import ModelServer

POLICY = f"""\
apiVersion: learnpolicy.dev/v1alpha1
kind: LearnPolicy
metadata: {{name: support}}
spec:
  maxEntries: {CAP}
  retentionDays: 30
  flush: {{timeoutSeconds: 60}}
  identity: {{header: {steps.HEADER}}}
"""
OPTIONS = ("--policy", "policy.yaml", "--data", ".praisonai")


@dataclass(frozen=True)
class Directory:
    root: Path

    def files(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file())

    def json(self, path):
        return json.loads((self.root / path).read_bytes())

    def write(self, path, document):
        (self.root / path).write_text(json.dumps(document))

    def holding(self, *texts):
        """The bytes of each file that holds one of these."""
        files = {path: (self.root / path).read_bytes() for path in self.files()}
        return {path: data for path, data in files.items() if any(text.encode() in data for text in texts)}


@contextmanager
def running(directory, model, module="support_agent", ending=signal.SIGTERM):
    """An example agent under `learnpolicy run`. At the end it is stopped, as a pod would be."""
    port, log = free_port(), directory / "agent.log"
    command = [LEARNPOLICY, "run", *OPTIONS, "--", sys.executable, "-m", module]
    command += ["--host=127.0.0.1", f"--port={port}"]
    # Without the caller's proxies, which would be sent the requests for loopback, and without the caller's home.
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env |= {"no_proxy": "*", "HOME": str(directory), "PYTHONPATH": str(ROOT / "examples/agent")}
    env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "scripted", "HOST": "127.0.0.1", "PORT": str(port)}

    def listens():
        if process.poll() is not None:
            raise RuntimeError(f"The agent ended:\n{log.read_text()}")
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    def post(path, request, headers=None):
        response = session.post(f"http://127.0.0.1:{port}{path}", json=request, headers=headers, timeout=180)
        assert response.ok, f"The agent failed on {path}:\n{log.read_text()}"
        return response.json()

    with (
        requests.Session() as session,
        log.open("a") as output,
        subprocess.Popen(command, cwd=directory, env=env, stdout=output, stderr=output) as process,
    ):
        session.trust_env = False
        try:
            until(listens, "the agent to start")
            yield Agent(post)
            process.send_signal(ending)
            assert process.wait(90) == (0 if ending == signal.SIGTERM else -ending), log.read_text()
        finally:
            process.kill()


def tell(directory, say):
    volume = Directory(directory)
    (directory / "policy.yaml").write_text(POLICY)

    def command(verb, *options):
        say(f"$ learnpolicy {' '.join((verb, *OPTIONS, *options))}")
        done = learnpolicy(verb, *OPTIONS, *options, cwd=directory, check=True)
        say(done.stdout.strip())
        return " ".join(done.stdout.split())

    say(f"The agent in examples/agent does not mention learnpolicy. It runs under this policy.yaml:\n\n{POLICY}")
    say(f"$ learnpolicy run {' '.join(OPTIONS)} -- python -m support_agent")
    with ModelServer() as model:
        with running(directory, model) as agent:
            say("\n1. Cap: the agent learns more than maxEntries")
            kept, _ = steps.cap(agent, volume, say)
            forgotten = [f"Gone entry {n}" for n in range(3)]
            agent.learn("gone", forgotten)

            say("\n2. Flush: facts are saved from what each person says")
            steps.converse(agent, volume, say)
        hers, his = saved_facts(volume, "alice"), saved_facts(volume, "bob")
        assert (sorted(hers), his) == (sorted(HERS), HIS), (hers, his)
        say(f"The agent is stopped, which flushes the rest: {len(hers)} facts for Alice, and {len(his)} for Bob.")

        say("\n3. Recall: a new process has this in her prompt")
        with running(directory, model) as agent:
            steps.recall(agent, say)

        say("\n4. Prune: the limits also reach a user who never comes back")
        steps.age(volume, "gone", 45)
        say(f"That user's {len(forgotten)} entries are made 45 days old.")
        assert "Evicted 3 entries (idle 3)" in command("prune")
        left, archived = (contents(volume, f"{STORES}/gone/persona{end}") for end in (".json", ".archive.json"))
        assert (left, sorted(archived)) == ([], forgotten), (left, archived)
        assert contents(volume, f"{STORES}/alice/persona.json") == kept
        say(f"On disk, that store has {len(left)} entries and its archive has {len(archived)}. Nothing was destroyed.")

        say("\n5. Erase: Alice asks to be forgotten")
        her_words = (*LEARNT, *steps.TOLD.values(), "Alta")
        before, others = volume.holding(*her_words), volume.holding("Tromso", *forgotten)
        assert before
        assert others
        command("erase", "--user", "alice", "--yes")
        after = volume.holding(*her_words)
        assert not after, list(after)
        assert volume.holding("Tromso", *forgotten) == others
        say(f"Her words were in {len(before)} files, and are in {len(after)}. The others' files are unchanged.")
        with running(directory, model) as agent:
            answers = {user: agent.chat(user, "What is my city?") for user in ("alice", "bob")}
        assert answers == {"alice": "I do not know your city.", "bob": "Your city is Tromso."}, answers
        say(f"Asked for their city: {answers}")

        say("\n6. Serve: PraisonAI's own server, with one Agent for everybody, is killed with kill -9")
        for lifetime in ([steps.talk_briefly], [steps.remember_after_a_kill, steps.correct], [steps.find_by_meaning]):
            with running(directory, model, "support_agent.served", signal.SIGKILL) as server:
                for step in lifetime:
                    step(functools.partial(chat_through, server), volume, say)


def chat_through(server, user, message):
    return server.post("/chat", {"query": message}, {steps.HEADER: user})["response"]
