"""Which requests name a person, and how long that lasts."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from zlib import crc32

import aiohttp
import pytest

from tests.support.model_server import ModelServer
from tests.support.served import Server
from tests.support.waiting import until

HEADER, FIELD = {"header": "X-User"}, {"jsonField": "caller.id"}
ALICE = json.dumps({"caller": {"id": "alice"}}).encode()

pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("requests")]


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module", params=["fastapi", "flask"])
def started(request, tmp_path_factory, model):
    with Server(request.param, tmp_path_factory.mktemp(request.param), model.url) as server:
        yield server


@pytest.fixture
def server(started, model):
    model.exchanges.clear()
    started.under_policy(identity=HEADER, flush={"idleSeconds": 3600})
    for file in started.waiting():
        file.unlink(missing_ok=True)
    return started


only_fastapi = pytest.mark.parametrize("started", ["fastapi"], indirect=True)
each_framework = pytest.mark.parametrize("started", ["fastapi", "flask", "aiohttp", "django_asgi"], indirect=True)


def heard(server):
    lines = (json.loads(line) for file in server.waiting() for line in file.read_text().split("\n") if line)
    return sorted((each["user"], each["text"]) for each in lines if each["role"] == "user")


@each_framework
@pytest.mark.parametrize("values", [[], [""], ["alice", "bob"], ["a" * 2000], ["support"], ["default"]], ids=repr)
def test_a_header_that_is_not_one_persons_gives_a_turn_with_nobody(server, values):
    answer = server.post("/echo", ALICE, [("X-User", value) for value in values])
    assert (json.loads(answer), heard(server)) == ([crc32(ALICE), values], [])


BODIES = {
    "not JSON": b"caller.id=alice",
    "not text": b"\xff\xfe\xfd",
    "no object": b'["caller"]',
    "no field": b'{"caller": "alice"}',
    "a list": b'{"caller": {"id": ["alice"]}}',
    "true": b'{"caller": {"id": true}}',
    "blank": b'{"caller": {"id": " "}}',
    "a line break": b'{"caller": {"id": "a\\nb"}}',
    "two values": b'{"caller": {"id": "alice", "id": "bob"}}',
    "deep": b"[" * 200_000,
    "huge": ALICE + b" " * (2 << 20),
}


@each_framework
@pytest.mark.parametrize("body", [*BODIES, "streamed"])
def test_a_body_that_is_not_one_persons_gives_a_turn_with_nobody(server, body):
    server.under_policy(identity=FIELD)
    answer = server.post("/echo", BODIES.get(body) or iter([ALICE[:9], ALICE[9:]]), [("X-User", "alice")])
    assert (json.loads(answer), heard(server)) == ([crc32(BODIES.get(body, ALICE)), ["alice"]], [])


@each_framework
def test_a_number_in_the_body_is_an_id(server):
    server.under_policy(identity=FIELD, flush={"idleSeconds": 3600})
    server.post("/echo", {"caller": {"id": 4711}})
    assert heard(server) == [("4711", "Hello.")]


@pytest.mark.parametrize(
    "user", ["../../x", "a/b", "*", "Åse Ødegård", "'; DROP TABLE--", "x" * 1000], ids=lambda id: id[:9]
)
def test_an_id_is_text_whatever_it_holds(server, model, user):
    server.under_policy(identity=HEADER, flush={"idleSeconds": 0.1, "timeoutSeconds": 120})
    server.say(user, f"My code is {len(user)}x.")
    until(lambda: not server.waiting(), "the flush")
    server.say(user, "Hello.")
    assert f"The user's code is {len(user)}x" in model.prompt
    server.say("stranger", "Hello.")
    assert "code" not in model.prompt
    assert {path.name for path in server.directory.iterdir() if not path.name.startswith(".")} <= {
        "policy.json",
        "server.log",
    }
    until(lambda: not server.waiting(), "the last flushes")


def test_a_turn_that_runs_as_the_response_is_streamed_is_its_persons(server):
    assert server.say("alice", "Streamed.", "/stream") == "Noted."
    assert heard(server) == [("alice", "Streamed.")]


@only_fastapi
@pytest.mark.parametrize("path", ["/sync", "/later", "/twice"])
def test_the_first_turn_of_a_request_is_its_persons_on_any_thread(server, path):
    server.say("alice", "Hello.", path)
    until(lambda: heard(server), "the turn")
    assert heard(server) == [("alice", "Hello.")]


@only_fastapi
def test_a_task_that_outlives_the_request_has_nobody(server, model):
    server.say("alice", "My town is Oslo.")
    server.say("alice", "Afterwards.", "/outliving")
    server.post("/release", {})
    assert (heard(server), "Oslo" in model.prompt) == ([("alice", "My town is Oslo.")], False)


@only_fastapi
@pytest.mark.parametrize("kind", ["queue", "priority", "anyio"])
def test_a_worker_that_one_request_has_started_does_not_take_anothers_message_for_that_persons(server, model, kind):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(server.say, "erin", "My town is Alta.", f"/queued/{kind}")
        until(lambda: heard(server), "the first turn")
        server.say("bob", "Where do I live?", f"/queued/{kind}")
        first.result()
    assert (heard(server), "Alta" in model.prompt) == ([("erin", "My town is Alta.")], False)


def test_requests_that_name_nobody_share_no_history(server, model):
    for message in ("My town is Vik.", "Hello.", "Hello.", "Hello."):
        server.post("/chat", {"message": message})
    assert sum("Vik" in request.text() for request, _ in model.exchanges) == 1


@only_fastapi
def test_a_pool_of_agents_is_no_queue_of_messages(server):
    for user in "abc":
        server.say(user, "Hello.", "/pooled")
    assert heard(server) == [(user, "Hello.") for user in "abc"]


@only_fastapi
def test_the_header_that_the_applications_middleware_sets_wins_over_the_clients(server):
    server.post("/chat", {"message": "Hello."}, [("X-User", "alice"), ("X-Verified", "bob")])
    assert heard(server) == [("bob", "Hello.")]


@only_fastapi
def test_the_words_reach_the_memory_of_an_agent_behind_a_router(server, model):
    server.under_policy(identity=HEADER, flush={"idleSeconds": 0.1, "timeoutSeconds": 120})
    server.say("rolf", "My town is Mo.", "/routed")
    until(lambda: not server.waiting(), "the flushes")
    server.under_policy(identity=HEADER, flush={"idleSeconds": 3600})
    server.say("rolf", "Hello.")
    assert "The user's town is Mo" in model.prompt


@only_fastapi
def test_messages_of_two_people_on_one_websocket_are_matched_to_their_turns(server, model):
    async def talk():
        async with (
            aiohttp.ClientSession() as client,
            client.ws_connect(f"ws://127.0.0.1:{server.port}/pairs") as socket,
        ):
            for user in ("ida", "ola"):
                await socket.send_json({"caller": {"id": user}, "message": f"I am {user}."})
            for _ in range(2):
                await socket.receive_json(timeout=120)

    server.under_policy(identity=FIELD, flush={"idleSeconds": 3600})
    asyncio.run(talk())
    assert (heard(server), "I am" in model.prompt) == ([("ida", "I am ida."), ("ola", "I am ola.")], False)
