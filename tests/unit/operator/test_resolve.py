"""One test for each rule of resolving."""

import itertools
import json

import pytest

from learnpolicy import policy as policy_file
from learnpolicy_operator.api.policy import Settings
from learnpolicy_operator.cluster.injection import flush_variables
from learnpolicy_operator.resolve import DEFAULT_ITEM, PolicyObject, resolve

AGES = itertools.count()


def cluster(name="c", **spec):
    return PolicyObject(name, None, Settings.model_validate(spec), f"{next(AGES):09}")


def team(**spec):
    return PolicyObject("t", "ns", Settings.model_validate(spec), "0")


def test_the_smallest_limit_that_is_not_zero_wins():
    effective = resolve(
        [cluster(maxEntries=10, retentionDays=5, maxAgeDays=7), team(maxEntries=3, retentionDays=0, maxAgeDays=99)]
    )
    assert [effective.explained()[path] for path in ("maxEntries", "retentionDays", "maxAgeDays")] == [
        (3, "LearnPolicy/ns/t"),
        (5, "ClusterLearnPolicy/c"),
        (7, "ClusterLearnPolicy/c"),
    ]


def test_the_oldest_cluster_policy_that_sets_a_setting_wins():
    older, newer = cluster("z", flush={"timeoutSeconds": 1}), cluster("a", flush={"timeoutSeconds": 2, "llm": "theirs"})
    effective = resolve([team(flush={"enabled": False, "llm": "ours", "minTurnsToFlush": 9}), newer, older])
    assert policy_file.parse(effective.policy_file().encode()).flush == {
        "enabled": True,
        "timeout_seconds": 1,
        "llm": "theirs",
        "min_turns_to_flush": 9,
    }


def test_max_facts_is_a_limit_and_the_rest_of_remembering_goes_to_the_cluster_policy():
    theirs = cluster(flush={"maxFacts": 50, "onExit": False}, recall={"enabled": False})
    for ours, limit in ((10, 10), (0, 50), (99, 50)):
        effective = resolve(
            [theirs, team(flush={"maxFacts": ours, "onExit": True}, recall={"enabled": True, "maxTokens": 9})]
        )
        document = json.loads(effective.policy_file())
        assert document["flush"] == {"enabled": True, "maxFacts": limit, "onExit": False}
        assert document["recall"] == {"enabled": False, "maxTokens": 9}
        assert policy_file.parse(effective.policy_file().encode()).flush["enabled"]
        assert list(flush_variables(effective.flush)) == ["PRAISONAI_PRE_COMPACTION_FLUSH"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, (False, "default")),
        ({"flush": {}}, (True, "default")),
        ({"flush": {"enabled": False}, "recall": {"maxTokens": 9}}, (False, "default")),
        ({"flush": {}, "recall": {"enabled": False}}, (False, "LearnPolicy/ns/t")),
        ({"recall": {"enabled": True}}, (True, "LearnPolicy/ns/t")),
    ],
)
def test_recall_is_on_by_default_where_the_policy_turns_the_flush_on(spec, expected):
    assert resolve([team(**spec)]).explained()["recall.enabled"] == expected


def test_defaults_are_shown_and_change_neither_the_revision_nor_the_policy_file():
    effective = resolve([team(maxEntries=5, flush={"timeoutSeconds": 20})])
    assert [effective.explained()[path] for path in ("flush.maxFacts", "flush.onExit", "recall.maxTokens")] == [
        (0, "default"),
        (False, "default"),
        (500, "default"),
    ]
    assert (
        effective.policy_file()
        == '{"format":1,"revision":"ff4dcc5473","maxEntries":5,"flush":{"enabled":true,"timeoutSeconds":20.0}}'
    )


def test_a_bucket_is_taken_whole():
    effective = resolve(
        [cluster(archive={"s3": {"bucket": "theirs"}}), team(archive={"s3": {"bucket": "ours", "prefix": "p"}})]
    )
    assert effective["archive.s3"] == {"bucket": "theirs"}


def test_a_team_cannot_set_the_purge_time_of_a_cluster_policys_archive():
    ours = team(archive={"purgeAfterDays": 1})
    archives = ({"purgeAfterDays": 30}, {"purgeAfterDays": 0}, {"s3": {"bucket": "theirs"}}, {})
    assert [resolve([cluster(archive=each), ours])["archive.purgeAfterDays"] for each in archives] == [30, 0, 0, 1]


def test_cluster_policies_that_disagree_purge_nothing():
    effective = resolve([cluster(name, archive={"purgeAfterDays": days}) for name, days in (("a", 30), ("b", 60))])
    assert (effective["archive.purgeAfterDays"], "a says 30, b says 60" in effective.purge_conflict) == (0, True)


def test_under_a_cluster_policy_a_teams_schedule_suspension_and_mode_are_ignored():
    effective = resolve([cluster(), team(mode="Audit", maxEntries=3, prune={"schedule": "@yearly", "suspend": True})])
    assert [effective[path] for path in ("prune.schedule", "prune.suspend", "maxEntries")] == ["@hourly", False, 3]
    assert not effective.audit


def test_under_a_cluster_policy_a_teams_containers_and_paths_only_add():
    decoy = team(containers=["decoy"], storage={"paths": ["/decoy"]})
    effective = resolve([cluster(containers=["agent"]), decoy])
    assert (effective["containers"], effective["storage.paths"]) == (["agent", "decoy"], [DEFAULT_ITEM, "/decoy"])
    assert resolve([decoy])["storage.paths"] == ["/decoy"]


def test_a_policy_in_audit_takes_no_part():
    assert resolve([team(mode="Audit")]) is None
    effective = resolve([cluster(mode="Audit", maxEntries=1), team(maxEntries=5, prune={"suspend": True})])
    assert (effective["maxEntries"], effective["prune.suspend"]) == (5, True)


def test_any_hold_holds_until_its_own_policy_says_false():
    assert resolve([cluster(legalHold=False), team(legalHold=True)]).holds == ["LearnPolicy/ns/t"]
    past = ["ClusterLearnPolicy/c"]
    assert resolve([cluster(), team(legalHold=False)], past).holds == past
    assert resolve([cluster(legalHold=False)], past).holds == []


def test_only_a_learnpolicy_restarts_pods_by_default():
    cases = ([team()], [cluster()], [cluster(rollout="Manual"), team(rollout="Auto")])
    assert [resolve(policies)["rollout"] for policies in cases] == ["Auto", "Manual", "Manual"]


AGED, NARROW, WIDE = {"maxAgeDays": 30}, {"ageScope": "Memory"}, {"ageScope": "All"}


@pytest.mark.parametrize(
    ("theirs", "ours", "scope"),
    [
        ([], AGED, "All"),
        ([], AGED | NARROW, "Memory"),
        ([{}], AGED | NARROW, "Memory"),
        ([AGED], NARROW, "All"),
        ([AGED], {"maxAgeDays": 7} | NARROW, "All"),
        ([AGED | {"mode": "Audit"}], AGED | NARROW, "Memory"),
        ([AGED | NARROW], {}, "Memory"),
        ([AGED, NARROW], {}, "Memory"),
        ([AGED | NARROW], WIDE, "All"),
        ([WIDE], AGED | NARROW, "All"),
    ],
)
def test_everything_ages_unless_a_policy_that_may_makes_the_exception(theirs, ours, scope):
    effective = resolve([*(cluster(**spec) for spec in theirs), team(**ours)])
    # Spelled out, since the library of 0.1.0 takes a file with no ageScope for Memory.
    assert json.loads(effective.policy_file())["ageScope"] == effective.settings.age_scope == scope
    assert policy_file.parse(effective.policy_file().encode()).ages_all is (scope == "All")


def test_the_default_age_scope_changes_the_revision_that_0_1_0_gave_only_under_a_max_age():
    assert resolve([team(**AGED)]).revision == resolve([team(**AGED, **WIDE)]).revision
    assert resolve([team()]).explained()["ageScope"] == ("All", "default")


def test_under_a_cluster_policy_only_its_ignore_counts():
    ours = team(storage={"ignore": ["**"]})
    assert resolve([ours]).settings.storage.ignore == ["**"]
    assert resolve([cluster(), ours]).settings.storage.ignore == []
    assert resolve([cluster(storage={"ignore": ["models/**"]}), ours]).settings.storage.ignore == ["models/**"]


def test_every_policy_adds_databases():
    a, b, c = {"env": "A"}, {"secretName": "db", "key": "url"}, {"env": "C"}
    policies = [cluster(storage={"databases": [a]}), cluster("d", storage={"databases": [b]})]
    effective = resolve([*policies, team(storage={"databases": [c, a]})])
    assert [database.wire() for database in effective.settings.storage.databases] == [a, b, c]


@pytest.mark.parametrize(
    "database", [{}, {"secretName": "s"}, {"env": "A", "key": "k"}, {"env": "A", "secretName": "s"}]
)
def test_a_database_has_exactly_one_source(database):
    with pytest.raises(ValueError, match="either env, or secretName and key"):
        team(storage={"databases": [database]})


@pytest.mark.parametrize(
    ("identity", "read"),
    [
        ({"header": "X-Forwarded-User"}, policy_file.IdentitySource(header="X-Forwarded-User")),
        ({"jsonField": "user.id"}, policy_file.IdentitySource(json_field="user.id")),
        ({"memoryUserId": True}, policy_file.IdentitySource(memory_user_id=True)),
    ],
)
def test_identity_is_taken_whole_from_one_policy(identity, read):
    for policies in (
        [cluster(identity=identity), team(identity={"header": "Own"})],
        [cluster(), team(identity=identity)],
    ):
        in_pods = policy_file.parse(resolve(policies).policy_file().encode())
        assert (in_pods.identity, in_pods.flush) == (read, {})


@pytest.mark.parametrize(("flush", "seconds"), [({}, 300), ({"idleSeconds": 20}, 20)])
def test_the_pods_and_the_status_agree_on_idle_seconds(flush, seconds):
    effective = resolve([team(flush=flush)])
    assert policy_file.parse(effective.policy_file().encode()).idle_seconds == seconds
    assert effective.explained()["flush.idleSeconds"][0] == seconds


def test_a_policy_with_no_identity_or_idle_seconds_has_the_revision_that_it_had_in_0_1_0():
    assert resolve([team(maxEntries=5, flush={"timeoutSeconds": 9})]).revision == "b5548ae3ac"


def test_every_policys_instructions_reach_the_pods_with_the_cluster_policies_first():
    texts = ["a" * 2000, "b" * 2000, "Keep $(HOME) and\nsizes."]
    older, newer = cluster("z", flush={"instructions": texts[0]}), cluster("a", flush={"instructions": texts[1]})
    effective = resolve([team(flush={"instructions": texts[2]}), cluster("silent", flush={}), newer, older])
    assert policy_file.parse(effective.policy_file().encode()).flush_instructions == "\n".join(texts)
    assert effective.sources["flush.instructions"] == "ClusterLearnPolicy/z, ClusterLearnPolicy/a, LearnPolicy/ns/t"
    assert effective.settings.flush.instructions == "\n".join(texts)
    with pytest.raises(ValueError, match="at most 2000 characters"):
        team(flush={"instructions": "a" * 2001})


def test_instructions_change_the_revision_only_of_a_policy_that_has_them():
    assert resolve([team(flush={})]).revision == "e17e4c5778"
    assert resolve([team(flush={"instructions": "Keep sizes."})]).revision != "e17e4c5778"
