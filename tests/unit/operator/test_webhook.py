import asyncio
import base64
import json
import ssl
from datetime import UTC, datetime, timedelta

import aiohttp
import kopf
import pytest

from hack.shell import free_port
from learnpolicy_operator.cluster.coverage.catalog import Catalog
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.controller.certificates import issue
from learnpolicy_operator.webhook import handlers
from learnpolicy_operator.webhook.server import PATCH, Server
from tests.support.controller import Api


@pytest.mark.parametrize("path", ["inject", "inject-strict"])
def test_a_bug_admits_the_pod_except_where_the_namespace_fails_closed(path):
    registry, warnings = kopf.OperatorRegistry(), []
    handlers.register(registry, Catalog(Installation(namespace="operator", image="ours")), Api())
    (handler,) = (each for each in registry._webhooks.get_all_handlers() if each.id == path)
    unreadable = {"metadata": {"namespace": "ns", "ownerReferences": [{"controller": True}]}}
    call = handler.fn(body=unreadable, warnings=warnings, param=handler.param, operation="CREATE")
    if path == "inject-strict":
        with pytest.raises(kopf.AdmissionError):
            asyncio.run(call)
    else:
        asyncio.run(call)
        assert "could not inject" in warnings[0]


def test_the_server_is_ready_only_with_a_certificate_and_takes_a_large_pod(monkeypatch):
    monkeypatch.setattr("learnpolicy_operator.webhook.server.DRAIN_SECONDS", 0)
    installation = Installation(namespace="ns", image="ours", address="127.0.0.1", webhook_port=free_port())
    server, (certificate, key) = Server(installation), issue("ns", datetime.now(UTC), timedelta(hours=1))

    async def review(request, **_):
        PATCH.get().append({"size": len(request["pod"])})
        return {"response": {"allowed": True}}

    async def ask():
        serving = server(review)
        await anext(serving)
        assert not server.ready
        server.use_certificate({"data": {"tls.crt": base64.b64encode(certificate), "tls.key": base64.b64encode(key)}})
        assert server.ready
        trust = {
            "ssl": ssl.create_default_context(cadata=certificate.decode()),
            "server_hostname": "learnpolicy-webhook.ns.svc",
        }
        async with aiohttp.ClientSession() as session:
            url = f"https://127.0.0.1:{installation.webhook_port}/inject"
            answer = await (await session.post(url, json={"pod": "x" * 2_000_000}, **trust)).json()
        await serving.aclose()
        return json.loads(base64.b64decode(answer["response"]["patch"]))

    assert asyncio.run(ask()) == [{"size": 2_000_000}]
