"""A person's id comes from a request, so it may be any text. It never becomes a path or a pattern."""

import json
from datetime import UTC, datetime

import pytest

from learnpolicy import layout, owners
from learnpolicy.memory.files import directory_name
from learnpolicy_operator.api.request import ClusterLearnErasureSpec
from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.command import learnpolicy
from tests.support.records import contents, numbered, record, snapshot, store, write
from tests.support.storing import holding

IDS = [
    *("..", ".", "../x", "../private/alice", "bob/../alice", "./alice", "/alice", "alice/", "/", "a/b", "a\\b"),
    *("*", "%", "%lp-alice", 'it\'s "q"', "'; --", "$(HOME)", "--yes", "a b", " ..", " . ", "Åse 李"),
    *("x" * 1024, " " + "x" * 1000, "李" * 1024, "x/" * 512),
]
any_id = pytest.mark.parametrize("user", IDS, ids=lambda user: user[:12])


def remember(data, user, text):
    """As the library does for a named person."""
    entry = record(text, metadata=owners.tagged({}, user))
    write(data / "memory" / directory_name(user) / "long_term.json", [entry])
    write(layout.store_directory(data, "private", user) / "persona.json", store(entry))


@any_id
def test_any_id_is_exported_and_erased_and_touches_nobody_else(data, task, erase, user):
    assert ClusterLearnErasureSpec.model_validate({"userId": user}).user_id == user
    remember(data, "alice", "wolverine")
    others = snapshot(data)
    remember(data, user, "zebrafinch")
    outcome = Outcome(dry_run=True)
    rows = list(export(user, Orders(task("erase", dry_run=True), datetime.now(UTC)), outcome))
    assert [row["record"]["content"] for row in rows] == ["zebrafinch"] * 2
    result = erase(user)
    assert (result.erased, result.out_of_reach, holding(data, "zebrafinch")) == (2, [], [])
    assert others.items() <= snapshot(data).items()


@pytest.mark.parametrize("user", ["../x", "--yes", "Åse 李 *"])
def test_the_command_line_takes_such_an_id(data, tmp_path, user):
    remember(data, user, "zebrafinch")
    (tmp_path / "policy.yaml").write_text(
        "{apiVersion: learnpolicy.dev/v1alpha1, kind: LearnPolicy, metadata: {name: p}, spec: {}}"
    )
    options = ("--policy", tmp_path / "policy.yaml", "--data", data, "--user", user)
    rows = map(json.loads, learnpolicy("export", *options).stdout.splitlines())
    assert [row["record"]["content"] for row in rows] == ["zebrafinch"] * 2
    assert (learnpolicy("erase", *options, "--yes").returncode, holding(data, "zebrafinch")) == (0, [])


@pytest.mark.parametrize("user", ["org/eu/alice", "https://login.example/alice"])
def test_the_stores_that_stock_made_of_an_id_with_slashes_are_pruned_and_shipped_as_theirs(
    data, bucket, run, erase, user
):
    write(data / "learn/private/org/persona.json", numbered(1, "wolverine", days=400))
    write(data / "learn/private" / user / "persona.json", numbered(2, "zebrafinch", days=400))
    assert run("prune", bucket, max_age_days=30).evicted == {"age": 3}
    assert erase(user, bucket=bucket).erased == 2
    assert [each["content"] for each in bucket.records()] == ["wolverine 0"]


@pytest.mark.parametrize("user", ["org//alice", "org/alice/"])
def test_what_was_shipped_under_the_id_that_its_path_spells_is_named(data, bucket, run, erase, user):
    write(data / "learn/private" / user / "persona.json", numbered(2, "zebrafinch", days=400))
    run("prune", bucket, max_age_days=30)
    (left,) = erase(user, bucket=bucket).out_of_reach
    assert left.startswith("The bucket has objects")


def test_tagged_records_are_found_under_any_derived_name(data, erase):
    entries = [
        record(text, metadata=owners.tagged({}, user)) for user, text in (("*", "zebrafinch"), ("?", "wolverine"))
    ]
    file = write(data / "memory" / layout.hashed_name("derived") / "long_term.json", entries)
    result = erase("*")
    assert (result.erased, result.out_of_reach, contents(file)) == (1, [], ["wolverine"])
