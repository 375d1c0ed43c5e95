"""The real worker under random edits, deletions and restarts, against a model of what the policies promise."""

import random
from collections import Counter
from datetime import timedelta

from learnpolicy_operator.api.kinds import RUN_ANNOTATION
from learnpolicy_operator.api.result import Problem, Result
from tests.support.api import merged
from tests.support.controller import Controller, orders_of

NAMESPACES, NAMES = ("a", "b"), ("x", "y")
RULES = "rules"
FAILED = Result(outcome="Failed", problems=[Problem(step="prune", reason="JobFailed", message="no", retry=True)])
# The schedule's hour and its spread, and the hour that a run is allowed.
IN_TIME = timedelta(hours=2, minutes=6)


class Story:
    def __init__(self, seed):
        self.random, self.cluster = random.Random(seed), Controller()
        self.claims, self.governed, self.rules = {}, set(), None
        self.holds, self.tied, self.pruned = {}, set(), {}
        """The workloads and claims that each hold has applied to; those whose archive the cluster policy has ruled."""
        for namespace in NAMESPACES:
            self.cluster.tenant(namespace)
            for name in NAMES:
                self.cluster.apply("PersistentVolumeClaim", name, namespace, spec={}, status={"phase": "Bound"})
        self.last_users, self.reached = {}, Counter()
        """By namespace and claim, the governed workload that was deleted from it last. How often each case arose."""
        self.shared = self.random.random() < 0.5

    def some(self, *choices):
        return self.random.choice(choices)

    def spec(self, *days):
        spec = {"archive": {"purgeAfterDays": self.some(*days), "s3": {"bucket": "archives"}}}
        return spec | self.some({}, {}, {}, {"legalHold": True}, {"legalHold": False}, {"legalHold": False})

    def edit_workload(self, namespace, name):
        governed, claim = self.some(True, True, False), self.some(*NAMES) if self.shared else name
        self.claims[namespace, name] = claim
        self.last_users = {at: user for at, user in self.last_users.items() if (at[0], user) != (namespace, name)}
        self.last_users.pop((namespace, claim), None)
        (self.governed.add if governed else self.governed.discard)((namespace, name))
        self.cluster.deployment(name, None if governed else {}, claim, namespace=namespace)

    def delete_workload(self, namespace, name):
        claim = self.claims.pop((namespace, name), None)
        if self.rules and (namespace, name) in self.governed and not self.shared:
            self.last_users[namespace, claim] = name
        self.governed.discard((namespace, name))
        self.cluster.delete("Deployment", name, namespace)

    def edit_policy(self, namespace, name):
        spec = self.spec(1, 7)
        self.note_hold((namespace, name), spec, {(namespace, name)})
        unreadable = self.some(*[{}] * 7, {"maxEntries": "many"})
        self.cluster.policy(name, namespace, **spec, **unreadable, mode=self.some("Enforce", "Enforce", "Audit"))

    def delete_policy(self, namespace, name):
        self.cluster.delete("LearnPolicy", name, namespace)

    def end_job(self, namespace, _):
        for job in self.cluster.active_jobs(namespace)[: self.some(1, 3)]:
            task, result = orders_of(job), self.some(Result(), Result(), FAILED)
            if result is not FAILED:
                self.pruned[namespace, task.origin.workload] = self.cluster.api.now()
            self.cluster.finish(job, result)

    def meddle_with_job(self, namespace, _):
        if jobs := [
            job["metadata"] for job in self.cluster.api.all("Job") if job["metadata"]["namespace"] == namespace
        ]:
            job = self.some(*jobs)
            if self.some(True, False):
                self.cluster.delete("Job", job["name"], namespace)
            else:
                later = {RUN_ANNOTATION: job["annotations"][RUN_ANNOTATION].replace('"at":"2026', '"at":"2099')}
                self.cluster.apply("Job", job["name"], namespace, metadata=merged(job, {"annotations": later}))

    def delete_location(self, namespace, _):
        """One that is in use. An administrator who deletes another gives up its protection."""
        own = [each for each in self.cluster.locations() if each["spec"]["namespace"] == namespace]
        if used := [each for each in own if any(user["current"] for user in each["status"]["users"])]:
            self.reached["a location is deleted"] += 1
            self.cluster.delete("LearnLocation", self.some(*used)["metadata"]["name"], "operator")

    def edit_rules(self):
        spec = self.spec(30, 2555)
        self.rules = spec["archive"]["purgeAfterDays"]
        self.note_hold(RULES, spec, set())
        self.cluster.cluster_policy(**spec)

    def delete_rules(self):
        self.rules, self.tied = None, set()
        self.cluster.delete("ClusterLearnPolicy", RULES, None)

    def end_all_jobs(self):
        for task in self.cluster.run_jobs():
            self.pruned[task.origin.namespace, task.origin.workload] = self.cluster.api.now()

    def wait(self):
        self.cluster.wait(minutes=self.some(1, 20, 70, 140))

    def note_hold(self, policy, spec, workloads):
        if spec.get("legalHold"):
            self.holds.setdefault(policy, set()).update(workloads)
        elif "legalHold" in spec:
            self.holds.pop(policy, None)

    def spread(self):
        self.tied |= self.governed if self.rules else set()
        self.holds.get(RULES, set()).update(self.governed)
        for workloads in (self.tied, *self.holds.values()):
            workloads.update([(key[0], "claim", claim) for key, claim in self.claims.items() if key in workloads])
            workloads.update(key for key, claim in self.claims.items() if (key[0], "claim", claim) in workloads)

    def jobs(self, namespace):
        return [job for job in self.cluster.api.all("Job") if job["metadata"]["namespace"] == namespace]

    def step(self):
        if self.random.random() < 0.3:
            rules = (self.edit_rules, self.edit_rules, self.delete_rules)
            self.some(*rules, self.wait, self.wait, self.end_all_jobs, self.cluster.restart)()
        else:
            own, other = self.random.sample(NAMESPACES, 2)
            edits = (self.edit_workload, self.edit_policy, self.end_job)
            deletions = (self.delete_workload, self.delete_policy, self.delete_location)
            act = self.some(*edits, *edits, *deletions, self.meddle_with_job)
            if (
                act not in (self.end_job, self.delete_location) and self.random.random() < 0.15
            ):  # While the controller is down.
                self.cluster.api.watch = lambda body, deleted: None
                act(own, self.some(*NAMES))
                self.cluster.restart()
            else:
                before = self.jobs(other)
                act(own, self.some(*NAMES))
                assert self.jobs(other) == before
        self.spread()

    def check_nothing_is_destroyed_early(self):
        for task in (orders_of(job) for namespace in NAMESPACES for job in self.cluster.active_jobs(namespace)):
            key = task.origin.namespace, task.origin.workload.removeprefix("deployment.")
            # The claim that the workload has left may have been held or ruled through another workload.
            touched = {key, (key[0], "claim", task.origin.volume)}
            self.reached["a hold stops a purge"] += bool(task.purge_after_days and task.holds)
            if task.purge_after_days and not (task.holds or task.dry_run):
                assert all(touched.isdisjoint(workloads) for workloads in self.holds.values())
                assert touched.isdisjoint(self.tied) or task.purge_after_days >= self.rules
                self.reached["a purge"] += 1
                self.reached["a purge of what was left"] += task.volume_retired and key not in self.claims
                self.reached["a purge that a former policy delays"] += key in self.tied - self.governed

    def check_ready_means_pruned_in_time(self):
        for policy in self.cluster.api.all("LearnPolicy"):
            ready, metadata = policy["status"]["conditions"][0], policy["metadata"]
            if (ready["status"], ready["reason"]) == ("True", "Enforced"):
                last = self.pruned[metadata["namespace"], f"deployment.{metadata['name']}"]
                assert self.cluster.api.now() - last < IN_TIME

    def check_what_was_left_is_listed_and_pruned_in_time(self):
        listed = {(each["spec"]["namespace"], each["spec"].get("claim")) for each in self.cluster.locations()}
        assert listed >= self.last_users.keys()
        self.cluster.wait(seconds=2)
        rules = self.cluster.api.objects.get(("ClusterLearnPolicy", None, RULES))
        if rules and rules["status"]["conditions"][0]["status"] == "True":
            for (namespace, _), name in self.last_users.items():
                self.reached["Enforced over what was left"] += 1
                assert self.cluster.api.now() - self.pruned[namespace, f"deployment.{name}"] < IN_TIME


def test_in_any_order_nothing_goes_early_ready_is_true_and_namespaces_are_apart():
    reached = Counter()
    for seed in range(12):
        print("Seed", seed)
        story = Story(seed)
        for _ in range(100):
            story.step()
            story.check_nothing_is_destroyed_early()
            story.check_ready_means_pruned_in_time()
            story.check_what_was_left_is_listed_and_pruned_in_time()
        reached += story.reached
    assert (len(reached), min(reached.values()) >= 3) == (6, True), reached
