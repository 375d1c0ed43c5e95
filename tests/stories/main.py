"""The product's main job, from a stock agent to a stock agent. Both the demo and a test run it."""

from tests.stories import steps
from tests.stories.steps import CAP, LEARNT, STORES, contents
from tests.support.namespace import pod_spec
from tests.support.waiting import until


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
        "flush": {"timeoutSeconds": 20},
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
    kept, evicted = steps.cap(ns.agent(pod), volume, say)

    say("\n4. One Agent with a tool serves two people, and its pod is replaced")
    steps.converse(ns.agent(pod), volume, say)
    ns.kubectl("rollout", "restart", "deployment/support")
    (replacement,) = ns.rolled_out()
    assert replacement["metadata"]["uid"] != pod["metadata"]["uid"]
    pod = replacement
    say(f"After a rollout, which flushed the rest, pod {pod['metadata']['name']} has this in her prompt:")
    steps.recall(ns.agent(pod), say)

    say("\n5. A scheduled Job expires and ships")
    ns.policy(**policy, archive={"s3": bucket.spec})
    ns.condition("LearnPolicy", "support", "Archived", reason="Shipped")
    steps.age(volume, "gone", 45)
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
    assert sorted(shipped + on_volume) == sorted(LEARNT + forgotten)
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
