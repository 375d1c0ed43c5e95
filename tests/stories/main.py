"""The product's main job, from a stock agent to a stock agent. Both the demo and a test run it."""

from datetime import UTC, datetime, timedelta

from tests.support.agent_program import FILLER
from tests.support.model_server import REPEAT
from tests.support.namespace import pod_spec
from tests.support.prompts import facts_in
from tests.support.waiting import until

CAP = 10
STORES = ".praisonai/learn/private"
TOLD = {
    "city": "Bodo",
    "customer id": "C-4711",
    "language": "Norwegian",
    "plan": "platinum",
    "phone": "a Fairphone",
    "dog": "Turbo",
    "allergy": "shellfish",
    "shoe size": "thirty-nine",
    "team": "Glimt",
    "car": "a Leaf",
    "drink": "oolong",
    "job": "midwife",
}


def contents(volume, path):
    document = volume.json(path) if path in volume.files() else []
    return [record["content"] for record in (document.values() if isinstance(document, dict) else document)]


def remember(ns, pod, volume, say):
    """Returns the pod that has replaced this one."""
    say("\n4. One Agent with a tool serves two people, and its pod is replaced")
    agent = ns.agent(pod)
    agent.chat("bob", "My city is Tromso.")
    for name, value in TOLD.items():
        agent.chat("alice", f"My {name} is {value}. {FILLER}")
    agent.chat("alice", "I have moved. My city is Alta.")
    wanted = [f"The user's {name} is {value}" for name, value in [*TOLD.items(), ("city", "Alta")]]
    saved = [text for text in contents(volume, ".praisonai/memory/alice/long_term.json") if text in wanted]
    assert wanted[0] in saved
    say(f"Alice gives {len(TOLD)} facts, the first that her city is Bodo, and then moves to Alta. Bob is in Tromso.")
    say(f"Her conversation has outgrown the prompt, and {len(saved)} of her facts are saved so far.")
    assert "The user's city is Tromso" not in contents(volume, ".praisonai/memory/bob/long_term.json")

    ns.kubectl("rollout", "restart", "deployment/support")
    (pod,) = ns.rolled_out()
    agent = ns.agent(pod)
    answers = {user: agent.chat(user, "What is my city?") for user in ("alice", "bob")}
    hers, his = agent.chat("alice", REPEAT), agent.chat("bob", REPEAT)
    assert (facts_in(hers), facts_in(his)) == (wanted, ["The user's city is Tromso"])
    assert "Tromso" not in hers
    assert not any(value in his for value in ("Alta", *TOLD.values()))
    say(f"After a rollout, which flushed the rest, pod {pod['metadata']['name']} has this in her prompt:")
    say(hers.partition("## Recalled memories\n")[2].partition("\n\n")[0])
    assert answers == {"alice": "Your city is Alta.", "bob": "Your city is Tromso."}
    say(f"Neither prompt holds anything of the other person's. Asked for their city: {answers}")
    return pod


def tell(ns, s3, say):
    volume, bucket = ns.volume(), ns.bucket(s3)
    workload = ns.workload()
    pod_spec(workload)["terminationGracePeriodSeconds"] = 30
    ns.apply(workload)
    (stock,) = ns.rolled_out()
    forgotten = [f"Gone fact {n}" for n in range(3)]
    ns.agent(stock).learn("gone", forgotten)
    say(f"A stock PraisonAI agent runs in pod {stock['metadata']['name']}. Its code and image do not mention us.")

    say("\n2. Apply a LearnPolicy")
    policy = {
        "maxEntries": CAP,
        "retentionDays": 30,
        "flush": {"timeoutSeconds": 20, "onExit": True},
        "prune": {"schedule": "* * * * *"},
    }
    ns.policy(**policy)
    ns.condition("LearnPolicy", "support", "Injected")
    (pod,) = ns.rolled_out()
    assert pod["metadata"]["name"] != stock["metadata"]["name"]
    assert pod["spec"]["containers"][0]["image"] == stock["spec"]["containers"][0]["image"]
    variables = ns.exec(pod, "sh", "-c", "env | grep ^PRAISONAI_PRE | sort").split()
    assert variables == ["PRAISONAI_PRE_COMPACTION_FLUSH=true", "PRAISONAI_PRE_COMPACTION_FLUSH_TIMEOUT=20"]
    policy_file = ns.exec(pod, "sh", "-c", "cat $LEARNPOLICY_FILE")
    assert f'"maxEntries":{CAP}' in policy_file
    say(f"The Deployment rolled to pod {pod['metadata']['name']}, which has {' and '.join(variables)}")
    say(f"Its policy file: {policy_file}")

    say("\n3. The agent learns more than maxEntries")
    agent, facts = ns.agent(pod), [f"Fact {n:02}" for n in range(25)]
    sizes = agent.learn("alice", facts[:CAP])
    assert agent.search("alice", "Fact 00") == ["Fact 00"]
    sizes += agent.learn("alice", facts[CAP:])
    assert sizes == [min(n, CAP) for n in range(1, 26)]
    kept = contents(volume, f"{STORES}/alice/persona.json")
    evicted = contents(volume, f"{STORES}/alice/persona.archive.json")
    assert (kept, evicted) == (facts[:1] + facts[16:], facts[1:16])
    say(f"Entries on disk after each of 25 writes: {' '.join(map(str, sizes))}")
    say(f"persona.json keeps the one that was used, and the newest: {', '.join(kept)}")
    say(f"persona.archive.json has the other {len(evicted)}, oldest first: {evicted[0]} to {evicted[-1]}")

    pod = remember(ns, pod, volume, say)

    say("\n5. A scheduled Job expires and ships")
    ns.policy(**policy, archive={"s3": bucket.spec})
    ns.condition("LearnPolicy", "support", "Archived", reason="Shipped")
    long_ago, path = (datetime.now(UTC) - timedelta(days=45)).isoformat(), f"{STORES}/gone/persona.json"
    aged = {key: record | {"created_at": long_ago, "updated_at": long_ago} for key, record in volume.json(path).items()}
    volume.write(path, aged)
    say("The three entries of a user who is gone are made 45 days old. Waiting for the next minute's Job.")

    def expiring_run():
        last = ns.get("LearnPolicy", "support")["status"]["lastPrune"]
        return last if last["evicted"] == {"idle": 3} else None

    run = until(expiring_run, "the scheduled run", 150)
    shipped = [record["content"] for record in bucket.records()]
    on_volume = [
        content
        for user in ("alice", "gone")
        for file in ("persona.json", "persona.archive.json")
        for content in contents(volume, f"{STORES}/{user}/{file}")
    ]
    assert sorted(shipped) == sorted(evicted + forgotten)
    assert sorted(shipped + on_volume) == sorted(facts + forgotten)
    say(f"Job {run['jobs'][0]} evicted {run['evicted']} and shipped {run['shipped']}.")
    say(f"Each of the 28 entries is in one place: {len(on_volume)} in the store, {len(shipped)} in the bucket.")
    say(f"An object: {next(key for key in bucket.keys('v1/') if key.endswith('.gz'))}")

    say("\n6. Status")
    say(ns.kubectl("wait", "--for=condition=Ready", "learnpolicy/support", "--timeout=90s").strip())
    status = ns.get("LearnPolicy", "support")["status"]
    memory = sum(len(contents(volume, path)) for path in volume.files() if path.endswith("_term.json"))
    assert (status["pods"], status["lastPrune"]["entries"]) == ("1/1", CAP + memory)
    assert (status["lastPrune"]["evictedByPods"], status["lastPrune"]["archived"]) == ({"cap": 15}, 0)
    say(ns.kubectl("get", "learnpolicy").strip())
    say(f"ENTRIES is the {CAP} in the store and the {memory} in memory.")
    assert (status["lastPrune"]["recalls"]["recalled"] > 0, status["lastPrune"].get("turnsGivenUp", 0)) == (True, 0)
    say(f"Flushing: {ns.condition('LearnPolicy', 'support', 'Flushing', reason='Working')['message']}")

    say("\n7. Delete the policy, and restart the pod")
    ns.delete("LearnPolicy", "support")
    ns.delete("Pod", pod)
    (pod,) = ns.rolled_out()
    assert "initContainers" not in pod["spec"]
    assert sorted(ns.agent(pod).entries("alice")) == kept
    say(f"Stock PraisonAI in pod {pod['metadata']['name']} reads the same {len(kept)} entries.")
