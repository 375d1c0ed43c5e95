"""A stock PraisonAI server with one Agent hears two people, and its pod is killed. Both the demo and a test run it."""

from hack.cluster.base import answer
from tests.stories import steps
from tests.support.namespace import pod_spec

TOKEN = "a-token-for-the-proxy"


def tell(ns, say):
    volume = ns.volume()
    workload = ns.workload(env={"PRAISONAI_LAUNCH_AUTH_TOKEN": TOKEN})
    pod_spec(workload)["containers"][0]["command"] = ["python", "-m", "support_agent.served"]
    ns.policy(flush={"enabled": True}, identity={"header": steps.HEADER})
    ns.apply(workload)
    ns.condition("LearnPolicy", "support", "Injected")
    (pod,) = ns.rolled_out()
    say(f"Pod {pod['metadata']['name']} runs Agent.launch(). Its policy has only `flush` and `identity.header`.")

    def chat(user, message):
        path = f"/api/v1/namespaces/{ns.name}/pods/{pod['metadata']['name']}:8080/proxy/chat"
        headers = {steps.HEADER: user, "X-Auth-Token": TOKEN}
        return answer(ns.cluster.request("POST", path, json={"query": message}, headers=headers))["response"]

    steps.talk_briefly(chat, volume, say)
    killed = pod
    say(f"$ kubectl delete pod {killed['metadata']['name']} --force --grace-period=0")
    ns.kubectl("delete", "pod", killed["metadata"]["name"], "--force", "--grace-period=0")
    (pod,) = ns.rolled_out()
    assert pod["metadata"]["uid"] != killed["metadata"]["uid"]
    assert steps.saved_facts(volume, "carla") == []
    steps.remember_after_a_kill(chat, volume, say)
