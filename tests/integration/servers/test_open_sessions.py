"""The gateway and the MCP and A2A servers keep sessions in RAM. The gateway saves one when its WebSocket closes."""

import asyncio
import contextlib
import functools
import json

import aiohttp
import pytest

from tests.support.command import learnpolicy
from tests.support.served import TOKEN, Server, a2a_call, mcp_call
from tests.support.waiting import until

POLICY = "{apiVersion: learnpolicy.dev/v1alpha1, kind: LearnPolicy, metadata: {name: support}, spec: {}}"

pytestmark = pytest.mark.timeout(600)


class Client:
    def __init__(self, socket, user):
        self.socket, self.user, self.received = socket, user, []

    async def ask(self, frame, is_last):
        await self.socket.send_json(frame | {"caller": {"id": self.user}})
        while True:
            self.received.append(await self.socket.receive_json(timeout=120))
            if is_last(self.received[-1]):
                return self.received[-1]

    async def say(self, words):
        await self.ask({"type": "message", "content": words}, lambda frame: frame.get("status") == "final")


@contextlib.asynccontextmanager
async def joined(server, user, **joining):
    url = f"ws://127.0.0.1:{server.port}/ws?token={TOKEN}"
    async with aiohttp.ClientSession() as http, http.ws_connect(url, headers={"X-User": user}) as socket:
        client = Client(socket, user)
        frame = {"type": "join", "agent_id": "support", **joining}
        client.session = (await client.ask(frame, lambda frame: frame["type"] == "joined"))["session_id"]
        yield client


def saved(server):
    return b"".join(file.read_bytes() for file in server.data.glob("sessions/*") if file.is_file())


def erase(server, user):
    (server.directory / "policy.yaml").write_text(POLICY)
    options = ("--policy", "policy.yaml", "--data", ".praisonai", "--user", user, "--yes")
    learnpolicy("erase", *options, cwd=server.directory, check=True)


@pytest.mark.parametrize("identity", [{"header": "X-User"}, {"jsonField": "caller.id"}], ids=["header", "field"])
def test_an_open_session_saves_only_what_was_said_after_an_erasure(tmp_path, model, identity):
    async def talk():
        async with joined(server, "alice") as alice, joined(server, "bob") as bob:
            await alice.say("My town is Oslo.")
            await bob.say("My town is Bergen.")
            await asyncio.to_thread(erase, server, "bob")
            await bob.say("My dog is Turbo.")

    with Server("gateway", tmp_path, model.url) as server:
        server.under_policy(identity=identity, flush={"enabled": False})
        asyncio.run(talk())
        until(lambda: b"Oslo" in saved(server) and b"Turbo" in saved(server), "both sessions to be saved")
        assert b"Bergen" not in saved(server)


def test_a_resumed_session_forgets_an_erased_person_who_has_not_spoken_in_it_since(tmp_path, model):
    async def talk():
        async with joined(server, "bob") as bob:
            await bob.say("My town is Bergen.")
        await asyncio.to_thread(until, lambda: b"Bergen" in saved(server), "the session to be saved")
        async with joined(server, "bob", session_id=bob.session) as again:
            assert again.session == bob.session
            await asyncio.to_thread(erase, server, "bob")
            assert b"Session closed" not in saved(server)

    # What the gateway makes when it starts holds nobody's words, so the erasure is complete all the same.
    with Server("gateway", tmp_path, model.url) as server:
        server.under_policy(identity={"header": "X-User"}, flush={"enabled": False})
        asyncio.run(talk())
        until(lambda: b"Session closed" in saved(server), "the session to be saved again")
        assert b"Bergen" not in saved(server)


def say_over_mcp(server, model, user, words):
    call = mcp_call(words)
    call["params"]["arguments"]["session_id"] = "ours"
    server.post("/mcp", call, [("X-User", user)])
    return [word for word in ("Oslo", "Bergen", "Turbo") if word in model.prompt]


def test_an_mcp_session_loses_an_erased_persons_turns_and_keeps_the_rest(tmp_path, model):
    with Server("mcp", tmp_path, model.url) as server:
        say = functools.partial(say_over_mcp, server, model)
        server.under_policy(identity={"header": "X-User"}, flush={"enabled": False})
        say("alice", "My town is Oslo.")
        assert say("bob", "My town is Bergen.") == ["Oslo", "Bergen"]
        erase(server, "bob")
        assert say("alice", "Hello.") == ["Oslo"]
        assert "Bergen" not in say("bob", "My dog is Turbo.")
        assert say("bob", "Hello again.") == ["Oslo", "Turbo"]


def test_an_mcp_session_of_an_agent_with_its_users_id_loses_their_turns(tmp_path, model):
    with Server("mcp", tmp_path, model.url) as server:
        server.under_policy(identity={"memoryUserId": True}, flush={"enabled": False})
        say_over_mcp(server, model, "", "My town is Bergen.")
        erase(server, "support")
        for _ in range(3):
            assert say_over_mcp(server, model, "", "My dog is Turbo.") == ["Turbo"]


def test_a2a_lists_a_task_only_to_its_person_and_shows_none_from_before_their_erasure(tmp_path, model):
    def say(user, words):
        return json.loads(server.post("/a2a", a2a_call(words), [("X-User", user)]))["result"]["id"]

    def shown(user, method, **params):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = server.post("/a2a", call, [("X-User", user)] * bool(user))
        return [word for word in ("Oslo", "Bergen", "Turbo") if word in answer]

    with Server("a2a", tmp_path, model.url) as server:
        server.under_policy(identity={"header": "X-User"}, flush={"enabled": False})
        hers, his = say("alice", "My town is Oslo."), say("bob", "My town is Bergen.")
        assert [shown(user, "tasks/list") for user in ("alice", "bob", "")] == [["Oslo"], ["Bergen"], []]
        erase(server, "bob")
        say("bob", "My dog is Turbo.")
        assert [shown("", "tasks/get", id=each) for each in (hers, his)] == [["Oslo"], []]
        assert shown("bob", "tasks/list") == ["Turbo"]
