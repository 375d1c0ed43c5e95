"""A scripted OpenAI-compatible server: no model is behind it. It needs only the standard library.

Offered a `store_memory` tool or a schema for facts, it gives "The user's X is Y" for each "My X is Y." in the prompt.
After "Correction:" that replaces the known facts about X, and an allergy has cues. Asked "What is my X?", it answers
with the last such sentence in the prompt, stored or the user's own. It obeys "Repeat your prompt."
To anything else it says "Noted."
"""

import argparse
import base64
import json
import re
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

VALUE = r"([^\n]+?)(?:\.(?=\s|$|<)|(?=\n|$| \| ))"
STATEMENT = re.compile(rf"\bMy ([\w -]{{1,40}}?) is {VALUE}")
QUESTION = re.compile(r"What is my ([\w -]{1,40})\?", re.IGNORECASE)
REPEAT = "Repeat your prompt."


@dataclass
class Request:
    path: str
    key: str
    body: dict

    @property
    def messages(self) -> list[dict]:
        """The conversation, whether it came as a chat completion or through the Responses API."""
        given = self.body.get("messages") or self.body.get("input") or []
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [{"role": "system", "content": self.body.get("instructions") or ""}, *given]

    def text(self, role: str | None = None) -> str:
        return "\n".join(text_of(message) for message in self.messages if role in (None, message.get("role")))

    @property
    def transcript(self) -> str:
        """Without the stored facts that a flush is shown."""
        return self.text().rpartition("</known_facts>")[2]

    @property
    def tools(self) -> dict[str, dict]:
        functions = [tool.get("function", tool) for tool in self.body.get("tools") or []]
        return {function.get("name"): function for function in functions}

    @property
    def schema(self) -> dict:
        """The JSON schema that the reply must follow, on either API."""
        chat = (self.body.get("response_format") or {}).get("json_schema")
        return (chat or (self.body.get("text") or {}).get("format") or {}).get("schema") or {}

    @property
    def is_flush(self) -> bool:
        return "store_memory" in self.tools or "facts" in self.schema.get("properties", {})

    @property
    def has_tool_results(self) -> bool:
        return any("tool_call_id" in message or "call_id" in message for message in self.messages)


@dataclass
class Reply:
    text: str = ""
    calls: list[tuple[str, dict | str]] = field(default_factory=list)
    """Each a tool's name and its arguments. Arguments that are a string are sent as they are."""
    status: int = 200
    raw: bytes | None = None
    """Sent in place of a well-formed body."""
    hang: bool = False
    cut: bool = False
    """Say that the reply ran into the output limit."""

    @property
    def functions(self) -> list[dict]:
        return [{"name": name, "arguments": of if isinstance(of, str) else json.dumps(of)} for name, of in self.calls]


def text_of(message: dict) -> str:
    content = message.get("content") or message.get("output") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def offered(fact: str, shown: str) -> dict | str:
    name = fact.removeprefix("The user's ").partition(" is ")[0]
    if f"Correction: My {name} is" in shown:
        known = re.findall(rf"^(\d+)\. The user's {re.escape(name)} is ", shown, re.MULTILINE)
        return {"text": fact, "quote": f"My {name} is", "replaces": list(map(int, known))}
    return {"text": fact, "cues": ["restaurant", "table", "snack"]} if name == "allergy" else fact


def script(request: Request) -> Reply:
    if request.is_flush:
        told = re.sub(r"<assistant>.*?</assistant>", "", request.text("user"), flags=re.DOTALL)
        said = [f"The user's {x} is {y}" for x, y in STATEMENT.findall(told)]
        facts = list(dict.fromkeys(reversed(said)))[::-1]
        if request.schema:
            return Reply(json.dumps({"facts": facts}))
        if request.has_tool_results or not facts:
            return Reply("Done.")
        if "facts" in request.tools["store_memory"]["parameters"]["properties"]:
            return Reply(calls=[("store_memory", {"facts": [offered(fact, request.text("user")) for fact in facts]})])
        return Reply(calls=[("store_memory", {"content": fact}) for fact in facts])
    if asked := QUESTION.search(text_of(request.messages[-1])):
        known = re.findall(rf"(?:The user's|My) {re.escape(asked[1])} is {VALUE}", request.text())
        return Reply(f"Your {asked[1]} is {known[-1]}." if known else f"I do not know your {asked[1]}.")
    return Reply(request.text() if text_of(request.messages[-1]).endswith(REPEAT) else "Noted.")


def embedding(text: str, dimensions: int) -> list[float]:
    """A bag of words, so that texts which share words lie close."""
    vector = [0.0] * dimensions
    for word in re.findall(r"\w+", text.lower()) or [""]:
        vector[zlib.crc32(word.encode()) % dimensions] += 1
    length = sum(value * value for value in vector) ** 0.5
    return [value / length for value in vector]


def embeddings_body(request: Request) -> dict:
    texts = request.body["input"]
    rows = []
    for index, text in enumerate([texts] if isinstance(texts, str) else texts):
        vector = embedding(text, request.body.get("dimensions") or 1536)
        if request.body.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        rows.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": 1, "total_tokens": 1}
    return {"object": "list", "model": request.body["model"], "data": rows, "usage": usage}


def chat_body(request: Request, reply: Reply) -> dict:
    message = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [
            {"id": f"call_{n}", "type": "function", "function": function} for n, function in enumerate(reply.functions)
        ]
    ending = "length" if reply.cut else "tool_calls" if reply.calls else "stop"
    return {
        "id": "chatcmpl-0",
        "object": "chat.completion",
        "created": 0,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def responses_body(request: Request, reply: Reply) -> dict:
    calls = [
        {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", "status": "completed", **function}
        for n, function in enumerate(reply.functions)
    ]
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    message = {"type": "message", "id": "msg_0", "role": "assistant", "status": "completed", "content": content}
    return {
        "id": "resp_0",
        "object": "response",
        "created_at": 0,
        "status": "incomplete" if reply.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut else None,
        "model": request.body["model"],
        "output": [message, *calls] if reply.text or not calls else calls,
        "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
    }


def pieces(text: str) -> list[str]:
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def chat_stream(request: Request, reply: Reply) -> Iterator[str]:
    whole = chat_body(request, reply)
    (choice,), usage = whole.pop("choices"), whole.pop("usage")
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(reply.text))]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        opening = {**call, "function": {**call["function"], "arguments": ""}}
        parts = [opening, *({"function": {"arguments": piece}} for piece in pieces(call["function"]["arguments"]))]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    if (request.body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    for chunk in chunks:
        yield f"data: {json.dumps({**whole, 'object': 'chat.completion.chunk', **chunk})}\n\n"
    yield "data: [DONE]\n\n"


def responses_events(response: dict) -> Iterator[tuple[str, dict]]:
    yield "created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "function_call":
            yield "output_item.added", {"output_index": index, "item": {**item, "arguments": ""}}
            yield from (
                ("function_call_arguments.delta", {**at, "delta": piece}) for piece in pieces(item["arguments"])
            )
            yield "function_call_arguments.done", {**at, "name": item["name"], "arguments": item["arguments"]}
        else:
            at, part = {**at, "content_index": 0}, item["content"][0]
            yield "output_item.added", {"output_index": index, "item": {**item, "content": []}}
            yield "content_part.added", {**at, "part": {**part, "text": ""}}
            yield from (("output_text.delta", {**at, "delta": piece, "logprobs": []}) for piece in pieces(part["text"]))
            yield "output_text.done", {**at, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**at, "part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def responses_stream(request: Request, reply: Reply) -> Iterator[str]:
    for number, (kind, fields) in enumerate(responses_events(responses_body(request, reply))):
        event = {"type": f"response.{kind}", "sequence_number": number, **fields}
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


class Handler(BaseHTTPRequestHandler):
    server: "ModelServer"

    def do_GET(self) -> None:
        self.send(200, b'{"object": "list", "data": []}')

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, self.headers.get("Authorization", "").removeprefix("Bearer "), body)
        if self.path.endswith("/embeddings"):
            self.server.on_embedding(request)
            self.send(200, json.dumps(embeddings_body(request)).encode())
            return
        reply = self.server.script(request)
        if self.server.recording:
            self.server.exchanges.append((request, reply))
        if reply.hang:
            self.server.closing.wait()
        elif reply.raw is not None:
            self.send(reply.status, reply.raw)
        elif reply.status != 200:
            self.send(reply.status, json.dumps({"error": {"message": reply.text or "Refused."}}).encode())
        elif body.get("stream"):
            stream = responses_stream if self.path.endswith("/responses") else chat_stream
            self.send(200, "".join(stream(request, reply)).encode(), "text/event-stream")
        else:
            whole = responses_body if self.path.endswith("/responses") else chat_body
            self.send(200, json.dumps(whole(request, reply)).encode())

    def send(self, status: int, body: bytes, content_type: str = "application/json") -> None:
        try:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The client has given up waiting.

    def log_message(self, *arguments) -> None:
        pass


class ModelServer(ThreadingHTTPServer):
    """`with ModelServer() as model:` serves at `model.url`. A test may replace `script` and `on_embedding`."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0, *, recording: bool = True) -> None:
        super().__init__((host, port), Handler)
        self.url = f"http://{host}:{self.server_port}/v1"
        self.script: Callable[[Request], Reply] = script
        self.on_embedding: Callable[[Request], object] = lambda request: None
        self.recording = recording
        self.exchanges: list[tuple[Request, Reply]] = []
        self.closing = threading.Event()

    @property
    def flushes(self) -> list[Request]:
        """Every request made by a flush, with tools or under a schema."""
        return [request for request, _ in self.exchanges if request.is_flush]

    @property
    def prompt(self) -> str:
        """All the text of the agent's own latest request."""
        return next(request for request, _ in reversed(self.exchanges) if not request.is_flush).text()

    def answer_flushes(self, answer: Reply | Callable[[Request], Reply]) -> None:
        """Script the flush's requests otherwise, and leave the agent's own alone."""
        flush = answer if callable(answer) else lambda request: answer
        self.script = lambda request: flush(request) if request.is_flush else script(request)

    def __enter__(self) -> "ModelServer":
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    ModelServer(options.host, options.port, recording=False).serve_forever()
