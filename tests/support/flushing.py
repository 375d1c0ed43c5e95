"""A model and a memory for trying the flush with no PraisonAI and no server."""

import json

from tests.support import model_server

DONE = {"role": "assistant", "content": "Done."}


def call(name, **arguments):
    return {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def calling(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def saying(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def storing(*facts):
    return calling(call("store_memory", facts=list(facts)))


def conversation(*statements):
    pairs = (({"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}) for text in statements)
    return [message for pair in pairs for message in pair]


class ScriptedModel:
    """Gives `replies` in turn (raising or calling any that can be), and then answers as the model server does."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []

    @property
    def transcripts(self):
        return [request.messages[-1]["content"] for request in self.requests if request.messages[-1]["role"] == "user"]

    def __call__(self, request):
        self.requests.append(request)
        if not self.replies:
            body = {"messages": request.messages, "tools": request.tools, "response_format": request.response_format}
            reply = model_server.script(model_server.Request("", "", body))
            calls = [call(name, **arguments) for name, arguments in reply.calls]
            return calling(*calls) if calls else saying(reply.text)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply(request) if callable(reply) else reply


class ListMemory:
    def __init__(self):
        self.facts = []
        self.commits = 0

    def search(self, query, limit):
        words = query.lower().split()
        return sorted(self.facts, key=lambda fact: -sum(word in fact.lower() for word in words))[:limit]

    def commit(self, facts, guard):
        guard.check()
        self.commits += 1
        self.facts += facts
        guard.undo_with(lambda: [self.facts.remove(fact) for fact in facts])
