"""An ordinary PraisonAI agent behind a small HTTP API: POST JSON to /learn, /entries, /search, /chat or /recall."""

import argparse
import json
import signal
import sys
import threading
import traceback
from collections import defaultdict
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from praisonaiagents.memory.file_memory import FileMemory
from praisonaiagents.memory.learn.stores import PersonaStore
from praisonaiagents.session.context import clear_session_context, set_session_context


@cache
def persona(user):
    return PersonaStore(user_id=user)


def order_status(order: str) -> str:
    """Look up where an order is."""
    return f"Order {order} is on its way."


@cache
def agent():
    """One Agent serves everybody, as in PraisonAI's own bots."""
    from praisonaiagents import Agent, ExecutionConfig, MemoryConfig  # Slow, and only a chat needs it.

    return Agent(
        instructions="You are a support agent. Answer in one sentence.",
        llm="gpt-4o-mini",
        tools=[order_status],
        memory=MemoryConfig(backend="file", user_id="support-bot"),
        # Small, so that a dozen turns compact. If the prompt alone is larger, PraisonAI drops the question.
        execution=ExecutionConfig(context_compaction=True, max_context_tokens=3000),
        output="silent",
    )


def learn(user, contents):
    """Answers with the number of entries in the store's file after each write."""
    store, sizes = persona(user), []
    for content in contents:
        store.add(content)
        sizes.append(len(json.loads(Path(store.store_path).read_bytes())))
    return sizes


def entries(user):
    return [entry.content for entry in persona(user).list_all(limit=100_000)]


def search(user, query):
    return [entry.content for entry in persona(user).search(query)]


histories, one_at_a_time = defaultdict(list), threading.Lock()


def chat(user, message):
    with one_at_a_time:
        speaker = set_session_context(user_id=user)
        try:
            agent().chat_history = histories[user]
            answer = agent().chat(message)
            histories[user] = agent().chat_history
            return answer
        finally:
            clear_session_context(speaker)


def recall(user, query):
    items = FileMemory(user_id=user).get_long_term()
    return [item.content for item in items if query.lower() in item.content.lower()]


ROUTES = {f"/{route.__name__}": route for route in (learn, entries, search, chat, recall)}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path not in ROUTES:
            return self.send_error(404)
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, answer = 200, ROUTES[self.path](**request)
        except Exception as error:
            traceback.print_exc()
            status, answer = 500, repr(error)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps(answer).encode())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="")
parser.add_argument("--port", type=int, default=8080)
options = parser.parse_args()
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
ThreadingHTTPServer((options.host, options.port), Handler).serve_forever()
