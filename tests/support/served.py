"""Starts a server of server_program.py, with the library loaded as in a pod, and talks to it as its clients do."""

import asyncio
import contextlib
import http.client
import json
import os
import signal
import socket
import uuid
from pathlib import Path

import aiohttp

from hack.shell import free_port
from learnpolicy import report
from learnpolicy.bootstrap import SITE_DIRECTORY
from tests.support.environments import environment
from tests.support.starting import start
from tests.support.waiting import until

SCRIPT = Path(__file__).with_name("server_program.py")
TOKEN = "a-token-for-the-server"


def a2a_call(message, **more):
    said = {"messageId": uuid.uuid4().hex, "role": "user", "parts": [{"kind": "text", "text": message}]}
    return {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": said, **more}}


def mcp_call(message):
    call = {"name": "ask_support", "arguments": {"message": message}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}


def agui_run(message):
    said = [{"id": "1", "role": "user", "content": message}]
    return {"thread_id": "t", "run_id": uuid.uuid4().hex, "messages": said}


REQUESTS = {
    "launch": ("/chat", lambda message: {"query": message}),
    "agui": ("/agui", agui_run),
    "a2a": ("/a2a", a2a_call),
    "mcp": ("/mcp", mcp_call),
    "agentos": ("/api/chat", lambda message: {"message": message}),
    "invoke": ("/api/v1/agents/support/invoke", lambda message: {"message": message}),
    "gateway": (
        "/v1/chat/completions",
        lambda message: {"model": "support", "messages": [{"role": "user", "content": message}]},
    ),
    "serve_agents": ("/agents", lambda message: {"query": message}),
}


class Server:
    def __init__(
        self, kind: str, directory: Path, model_url: str, *, attached=True, backend="sqlite", fresh=False
    ) -> None:
        self.kind, self.directory, self.port = kind, directory, free_port()
        self.data = directory / ".praisonai"
        self.data.mkdir(parents=True, exist_ok=True)
        env = {
            "HOME": str(directory),
            "PRAISONAI_HOME": str(self.data),
            "PYTHONPATH": SITE_DIRECTORY if attached else "",
            "LEARNPOLICY_FILE": str(directory / "policy.json"),
            "BACKEND": backend,
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": model_url,
            **dict.fromkeys(("CALL_SERVER_TOKEN", "GATEWAY_AUTH_TOKEN", "PRAISONAI_API_TOKEN"), TOKEN),
            "PRAISONAI_LAUNCH_AUTH_TOKEN": TOKEN,
        }
        with open(os.devnull) as nothing, (directory / "server.log").open("ab") as log:
            command = [environment("servers"), SCRIPT, kind, str(self.port)]
            streams = {"stdin": nothing, "stdout": log, "stderr": log}
            self.process = start(
                *command, cwd=directory, env=os.environ | env, fresh=fresh, start_new_session=True, **streams
            )

    @property
    def log(self) -> str:
        return (self.directory / "server.log").read_text(errors="replace")[-4000:]

    def under_policy(self, **settings) -> None:
        document = {"format": 1, "dataPaths": [str(self.data)], "flush": {"timeoutSeconds": 120}, **settings}
        (self.directory / "policy.next").write_text(json.dumps(document))
        (self.directory / "policy.next").replace(self.directory / "policy.json")

    def post(self, path: str, body, headers=(), **options) -> str:
        """`body` may be bytes, or an iterator of them to stream. A header may be repeated."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        framing = ("Content-Length", len(data)) if isinstance(data, bytes) else ("Transfer-Encoding", "chunked")
        usual = [("Content-Type", "application/json"), ("Authorization", f"Bearer {TOKEN}"), framing]
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)) as connection:
            connection.putrequest("POST", path)
            for name, value in [*usual, *headers]:
                connection.putheader(name, value.encode() if isinstance(value, str) else value)
            connection.endheaders(data, encode_chunked=not isinstance(data, bytes))
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status == 200, f"{response.status} {text}\n{self.log}"
        return text

    def say(self, user: str, message: str, path: str = "") -> str:
        """The user is in a header and in the body, and the policy says which counts."""
        usual, body_of = REQUESTS.get(self.kind, ("/chat", lambda message: {"message": message}))
        return self.post(path or usual, {**body_of(message), "caller": {"id": user}}, [("X-User", user)])

    def say_over_socket(self, user: str, message: str) -> None:
        """After a greeting, so that it is not the connection's first message."""

        async def talk() -> None:
            url, is_gateway = f"ws://127.0.0.1:{self.port}/ws?token={TOKEN}", self.kind == "gateway"
            async with aiohttp.ClientSession() as client, client.ws_connect(url, headers={"X-User": user}) as socket:
                if is_gateway:
                    await socket.send_json({"type": "join", "agent_id": "support"})
                for each in ("Hello.", message):
                    await socket.send_json(
                        {"type": "message", "content": each, "message": each, "caller": {"id": user}}
                    )
                    answer = await socket.receive_json(timeout=120)
                    while is_gateway and answer.get("status") != "final":
                        answer = await socket.receive_json(timeout=120)

        asyncio.run(talk())

    def facts(self) -> bytes:
        """Everything in the memories' files. Only a fact says "The user's"."""
        files = [*self.data.glob("memory/*/long_term.json"), *self.data.glob("long_term*.db*")]
        found = b""
        for file in files:
            with contextlib.suppress(FileNotFoundError):
                found += file.read_bytes()
        return found

    def waiting(self) -> list[Path]:
        return list(self.data.glob(".learnpolicy/backlog/*/*.jsonl"))

    def reports(self):
        return report.read(self.data)

    def _is_up(self) -> bool:
        assert self.process.poll() is None, self.log
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def __enter__(self) -> "Server":
        try:
            until(self._is_up, f"the {self.kind} server", 200)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *details) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
