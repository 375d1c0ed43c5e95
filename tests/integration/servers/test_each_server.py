"""One Agent behind each of PraisonAI's own servers, and behind each web framework."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from learnpolicy.layout import user_key
from tests.support.command import learnpolicy
from tests.support.model_server import Reply, script
from tests.support.prompts import facts_in
from tests.support.served import REQUESTS, Server, a2a_call
from tests.support.waiting import until

TOWNS = {"alice@example.org": "Oslo", "bob": "Bergen"}
HEADER, FIELD = {"header": "X-User"}, {"jsonField": "caller.id"}
KINDS = [*REQUESTS, "chart", "fastapi", "flask", "aiohttp", "django", "django_asgi"]
# The chart's server imports PraisonAI inside a request, litellm would import aiohttp before the program does, and
# FastAPI stands for the rest.
STARTED_FRESH = ("chart", "aiohttp", "fastapi")

POLICY = """
apiVersion: learnpolicy.dev/v1alpha1
kind: LearnPolicy
metadata: {name: support}
spec: {flush: {enabled: true}}
"""

pytestmark = pytest.mark.timeout(600)


def prompts_of(model, marker):
    return [request.text() for request, _ in model.exchanges if marker in request.text() and not request.is_flush]


def talk_at_once(model, say):
    """The model answers neither until both have asked. A server that takes one turn at a time is let go on."""
    both = threading.Barrier(2, timeout=3)

    def together(request):
        if not request.is_flush:
            try:
                both.wait()
            except threading.BrokenBarrierError:
                both.abort()
        return Reply(status=503) if request.is_flush else script(request)

    model.script = together
    with ThreadPoolExecutor() as pool:
        list(pool.map(say, TOWNS, [f"My town is {town}." for town in TOWNS.values()]))
    model.answer_flushes(Reply(status=503))


def assert_each_has_their_own(server, model, say):
    def is_saved(user, town):
        waits = any(file.name.startswith(user_key(user)) for file in server.waiting())
        return f"The user's town is {town}".encode() in server.facts() and not waits

    say("carol", "Good day.")
    until(lambda: all(map(is_saved, TOWNS, TOWNS.values())), "the facts")
    for user in [*TOWNS, "carol"]:
        model.exchanges.clear()
        say(user, "Where do I live?")
        (prompt, *_) = prompts_of(model, "Where do I live?")
        assert facts_in(prompt) == ([f"The user's town is {TOWNS[user]}"] if user in TOWNS else [])
        assert not [town for other, town in TOWNS.items() if other != user and town in prompt]


@pytest.mark.parametrize("kind", KINDS)
def test_each_person_is_remembered_after_a_kill_and_without_identity_nothing_is_pooled(tmp_path, model, kind):
    server = Server(kind, tmp_path, model.url, fresh=kind in STARTED_FRESH)
    server.under_policy(identity=HEADER)
    with server:
        server.say("bob", "Hello.")
        until(server.waiting, "the first request's turn")
        talk_at_once(model, server.say)
        for user in TOWNS:
            server.say(user, f"Thank you, says {user}.")
            others = [town for other, town in TOWNS.items() if other != user]
            assert not [each for each in prompts_of(model, f"says {user}") if others[0] in each]
    model.script = script
    with Server(kind, tmp_path, model.url) as server:
        server.under_policy(identity=FIELD)
        assert_each_has_their_own(server, model, server.say)

        server.under_policy()
        model.exchanges.clear()
        waiting = {file: file.read_bytes() for file in server.waiting()}
        server.say("dave", "My town is Alta.")
        server.say("carol", "Where do I live?")
        assert all("Recalled" not in request.text() for request, _ in model.exchanges)
        assert all(waiting.get(file) == file.read_bytes() for file in server.waiting())
        obstacle = "noMemory" if kind in ("serve_agents", "chart") else "sharedAgent"
        until(lambda: any(each.agents.get(obstacle) for each in server.reports()), "the report")
        assert not any(each.failed_hooks for each in server.reports())


@pytest.mark.parametrize("kind", ["gateway", "fastapi", "aiohttp"])
def test_each_message_on_a_websocket_is_its_persons(tmp_path, model, kind):
    with Server(kind, tmp_path, model.url) as server:
        for identity, (user, town) in zip((HEADER, FIELD), TOWNS.items(), strict=True):
            server.under_policy(identity=identity, flush={"idleSeconds": 0.2, "timeoutSeconds": 120})
            server.say_over_socket(user, f"My town is {town}.")
        assert_each_has_their_own(server, model, server.say_over_socket)


def test_a_message_that_a2a_answers_in_the_background_is_its_persons(tmp_path, model):
    with Server("a2a", tmp_path, model.url) as server:
        server.under_policy(identity=HEADER, flush={"idleSeconds": 0.2, "timeoutSeconds": 120})
        for user, town in TOWNS.items():
            call = a2a_call(f"My town is {town}.", configuration={"returnImmediately": True})
            server.post("/a2a", call, [("X-User", user)])
        assert_each_has_their_own(server, model, server.say)


def test_behind_a_framework_that_we_do_not_know_nothing_is_pooled(tmp_path, model):
    with Server("bare_asgi", tmp_path, model.url) as server:
        server.under_policy()
        server.say("alice", "My town is Oslo.")
        assert server.waiting() == []
        until(lambda: any(each.agents.get("sharedAgent") for each in server.reports()), "the report")


def test_what_a_customer_said_is_sent_only_with_their_own_key(tmp_path, model):
    with Server("fastapi", tmp_path, model.url) as server:
        server.under_policy(identity=HEADER)
        server.say("alice", "My name is alice.", "/own-key")
    with Server("fastapi", tmp_path, model.url) as server:
        for user in ("bob", "alice"):
            server.say(user, "Hello.", "/own-key")
        until(lambda: b"The user's name is alice" in server.facts(), "the flush")
    assert {request.key for request in model.flushes if "alice" in request.text()} == {"key-of-alice"}


def test_an_erasure_is_complete_under_identity_and_partial_after_a_turn_with_nobody(tmp_path, model):
    (tmp_path / "policy.yaml").write_text(POLICY)

    def erase(user):
        options = ("--policy", "policy.yaml", "--data", ".praisonai", "--user", user, "--yes")
        return learnpolicy("erase", *options, cwd=tmp_path, check=False).returncode

    with Server("launch", tmp_path, model.url) as server:
        server.under_policy(identity=HEADER)
        for user, town in TOWNS.items():
            server.say(user, f"My town is {town}.")
        assert erase("bob") == 0
        server.say("bob", "Where do I live?")
        files = [file for file in server.data.rglob("*") if file.is_file()]
        assert ("Bergen" in model.prompt, [file for file in files if b"Bergen" in file.read_bytes()]) == (False, [])
        server.under_policy()
        server.say("carol", "My town is Alta.")
        assert erase("carol") == 1


def test_an_erased_person_leaves_a_servers_history_under_a_policy_with_no_flush(tmp_path, model):
    (tmp_path / "policy.yaml").write_text(POLICY)
    with Server("launch", tmp_path, model.url) as server:
        server.under_policy(identity=HEADER, flush={"enabled": False})
        server.say("bob", "My town is Bergen.")
        options = ("--policy", "policy.yaml", "--data", ".praisonai", "--user", "bob", "--yes")
        learnpolicy("erase", *options, cwd=tmp_path, check=True)
        server.say("bob", "Where do I live?")
        assert "Bergen" not in model.prompt
