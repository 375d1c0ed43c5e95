"""Serves one PraisonAI Agent: `server_program.py KIND PORT`. Nothing here knows of the library, or of the caller."""

import asyncio
import json
import os
import runpy
import sys
import threading
from pathlib import Path
from queue import Queue
from zlib import crc32

AGENTS_FILE = """
framework: praisonai
roles:
  support:
    role: Support
    goal: Help
    backstory: Help the user.
    memory: true
    tasks:
      answer:
        description: "My task is to answer this. {topic}"
        expected_output: A reply.
"""


def new_agent(**options):
    from praisonaiagents import Agent, MemoryConfig

    memory = MemoryConfig(user_id="support", backend=os.environ.get("BACKEND", "sqlite"))
    usual = {"name": "support", "llm": "gpt-4o-mini", "output": "silent", "memory": memory}
    return Agent(instructions="Help the user.", **usual | options)


def run_asgi(app, port):
    import uvicorn

    uvicorn.run(app, port=port, log_level="warning")


def run_router(router, port):
    from fastapi import FastAPI

    app = FastAPI()
    app.include_router(router)
    run_asgi(app, port)


def launch(port):
    new_agent().launch(path="/chat", port=port)
    threading.Event().wait()


def agui(port):
    from praisonaiagents.ui.agui import AGUI

    run_router(AGUI(agent=new_agent()).get_router(), port)


def a2a(port):
    from praisonaiagents.ui.a2a import A2A

    run_router(A2A(agent=new_agent()).get_router(), port)


def mcp(port):
    from praisonai_mcp import serve_agents

    serve_agents([new_agent()], port=port)


def agentos(port):
    from praisonai.app.agentos import AgentOS

    run_asgi(AgentOS(agents=[new_agent()]).get_app(), port)


def invoke(port):
    from praisonai.api import agent_invoke

    agent_invoke.register_agent("support", new_agent())
    run_router(agent_invoke.router, port)


def gateway(port):
    from praisonai_bot.gateway.server import WebSocketGateway

    server = WebSocketGateway(port=port, openai_api=True)
    server.register_agent(new_agent(memory=True), "support")
    asyncio.run(server.start())


def serve_agents(port):
    Path("agents.yaml").write_text(AGENTS_FILE)
    sys.argv = ["praisonai", "serve", "agents", "--port", str(port)]
    runpy.run_module("praisonai", run_name="__main__")


def chart(port):
    """It imports PraisonAI only inside its first request, so its code is made by another process."""
    Path("agents.yaml").write_text(AGENTS_FILE)
    making = (
        "from praisonai_deploy.api import generate_api_server_code as g; open('api.py', 'w').write(g('agents.yaml'))"
    )
    os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-c", making])
    runpy.run_path("api.py")["app"].run(port=port)


def fastapi(port):
    import anyio
    from fastapi import BackgroundTasks, FastAPI, Request, WebSocket
    from fastapi.responses import StreamingResponse

    app, agent, queue, workers, pool = FastAPI(), new_agent(), asyncio.Queue(), [], Queue()
    by_priority, (sending, receiving) = asyncio.PriorityQueue(), anyio.create_memory_object_stream(9)
    ends = {
        "queue": (queue.put_nowait, queue.get),
        "priority": (by_priority.put_nowait, by_priority.get),
        "anyio": (sending.send_nowait, receiving.receive),
    }

    def verifying(inner):
        async def call(scope, receive, send):
            if verified := dict(scope.get("headers", ())).get(b"x-verified"):
                scope["headers"] = [*(each for each in scope["headers"] if each[0] != b"x-user"), (b"x-user", verified)]
            await inner(scope, receive, send)

        return call

    app.add_middleware(verifying)

    @app.post("/pooled")
    def pooled(body: dict):
        taken = new_agent() if pool.empty() else pool.get()
        taken.chat(body["message"])
        pool.put(taken)

    @app.post("/own-key")
    def own_key(body: dict):
        return new_agent(api_key=f"key-of-{body['caller']['id']}").chat(body["message"])

    @app.post("/routed")
    def routed(body: dict):
        new_agent(memory=False, name="router").chat(body["message"])
        return agent.chat("The router says to answer.")

    @app.websocket("/pairs")
    async def pairs(connection: WebSocket):
        """Reads two messages, the second in a task of its own, before it answers either."""
        await connection.accept()
        bodies = [await connection.receive_json(), await asyncio.create_task(connection.receive_json())]
        await connection.send_json([await agent.achat(body["message"]) for body in bodies])
        await connection.send_json(await agent.achat("Sum up."))

    @app.post("/chat")
    async def chat(body: dict):
        return await agent.achat(body["message"])

    @app.post("/idle")
    async def idle(body: dict):
        return "Nothing was asked."

    @app.post("/sync")
    def sync(body: dict):
        return agent.chat(body["message"])

    @app.post("/stream")
    def stream(body: dict):
        return StreamingResponse(agent.iter_stream(body["message"]))

    @app.post("/later")
    def later(body: dict, tasks: BackgroundTasks):
        tasks.add_task(agent.chat, body["message"])

    @app.post("/twice")
    def twice(body: dict):
        agent.chat(body["message"])
        return agent.chat("My draft is a first one. Improve it.")

    @app.post("/echo")
    async def echo(request: Request):
        body = await request.body()
        await agent.achat("Hello.")
        return [crc32(body), request.headers.getlist("x-user")]

    @app.post("/outliving")
    async def outliving(body: dict):
        async def afterwards():
            await queue.get()
            await agent.achat(body["message"])

        workers.append(asyncio.create_task(afterwards()))

    @app.post("/release")
    async def release():
        queue.put_nowait(None)
        await workers.pop()

    @app.post("/queued/{kind}")
    async def queued(kind: str, body: dict):
        """The worker is started by the first request, which stays open until the second has been answered."""

        async def work():
            for _ in range(2):
                message, answered = await ends[kind][1]()
                answered.set_result(await agent.achat(message))

        is_first, answered = not workers, asyncio.Future()
        workers.append(asyncio.create_task(work()) if is_first else None)
        ends[kind][0]((body["message"], answered))
        await (workers[0] if is_first else answered)
        if is_first:
            workers.clear()

    @app.websocket("/ws")
    async def socket(connection: WebSocket):
        await connection.accept()
        async for body in connection.iter_json():
            await connection.send_json(await agent.achat(body["message"]))

    run_asgi(app, port)


def flask_app():
    from flask import Flask, request

    app, agent = Flask(__name__), new_agent()
    app.post("/chat", endpoint="chat")(lambda: agent.chat(request.json["message"]))
    app.post("/stream", endpoint="stream")(lambda: agent.iter_stream(request.json["message"]))

    @app.post("/echo")
    def echo():
        body = request.get_data()
        agent.chat("Hello.")
        return [crc32(body), request.headers.get("x-user", "").split(",") if "x-user" in request.headers else []]

    return app


def flask(port):
    options = ["--workers=3", "--threads=2", "--timeout=300", f"--bind=127.0.0.1:{port}"]
    where = f"--pythonpath={Path(__file__).parent}"
    sys.argv = ["gunicorn", *options, where, "server_program:flask_app()"]
    runpy.run_module("gunicorn", run_name="__main__")


def aiohttp(port):
    from aiohttp import web

    app, agent = web.Application(client_max_size=1 << 24), new_agent()

    async def chat(request):
        async def parts():
            yield (await agent.achat(message)).encode()

        message = (await request.json())["message"]
        return web.Response(body=parts())

    async def socket(request):
        await (connection := web.WebSocketResponse()).prepare(request)
        async for message in connection:
            await connection.send_json(await agent.achat(message.json()["message"]))
        return connection

    async def echo(request):
        body = await request.read()
        await agent.achat("Hello.")
        return web.json_response([crc32(body), request.headers.getall("x-user", [])])

    app.add_routes([web.post("/chat", chat), web.post("/echo", echo), web.get("/ws", socket)])
    web.run_app(app, host="127.0.0.1", port=port)


def django_site():
    from django.conf import settings
    from django.http import HttpResponse
    from django.urls import path

    agent = new_agent()

    def echo(request):
        body, users = request.body, request.headers.get("x-user")
        agent.chat("Hello.")
        return HttpResponse(json.dumps([crc32(body), [] if users is None else users.split(",")]))

    urls = (
        path("chat", lambda request: HttpResponse(agent.chat(json.loads(request.body)["message"]))),
        path("echo", echo),
    )
    settings.configure(ROOT_URLCONF=urls, ALLOWED_HOSTS=["*"], SECRET_KEY="unused")


def django(port):
    from django.core.servers.basehttp import run
    from django.core.wsgi import get_wsgi_application

    django_site()
    run("127.0.0.1", port, get_wsgi_application(), threading=True)


def django_asgi(port):
    from django.core.asgi import get_asgi_application

    django_site()
    run_asgi(get_asgi_application(), port)


def bare_asgi(port):
    """A framework that the library does not know."""
    agent = new_agent()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            reply = await agent.achat(json.loads((await receive())["body"])["message"])
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": reply.encode()})

    run_asgi(app, port)


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
