import json

import pytest

import learnpolicy
from learnpolicy import Store, layout
from learnpolicy.store import cache
from tests.support.records import ago, contents, numbered, record, snapshot, store, write


def reasons(store):
    return {each["content"]: each["reason"] for each in store.archived()}


def test_the_least_used_and_then_the_oldest_goes_whenever_it_was_last_used(path, archive):
    old_but_recent = record("old", 9, use_count=1, last_used=ago(0))
    write(path, store(record("young", 1, use_count=1, last_used=ago(1)), old_but_recent, record("unused", 0)))
    capped = Store(path, max_entries=3)
    capped.add("a")
    assert contents(archive) == ["unused"]
    capped.search("a")
    capped.add("b")
    assert contents(archive) == ["unused", "old"]


def test_the_entry_being_added_is_never_the_victim(path):
    write(path, store(record("popular", use_count=99)))
    Store(path, max_entries=1).add("new")
    assert contents(path) == ["new"]


def test_idleness_counts_from_the_latest_time_and_age_from_creation(path):
    entries = [
        record("idle", 40),
        record("used", 40, last_used=ago(1)),
        record("updated", 40, last_used=ago(35), updated_at=ago(1)),
        record("ancient", 400, last_used=ago(0), use_count=9),
    ]
    write(path, store(*entries))
    limited = Store(path, retention_days=30, max_age_days=365)
    assert limited.prune() == 2
    assert (contents(path), reasons(limited)) == (["used", "updated"], {"idle": "idle", "ancient": "age"})


@pytest.mark.parametrize("limit", ["retention_days", "max_age_days"])
def test_no_read_returns_or_revives_an_expired_entry(path, limit):
    write(path, store(record("stale", 40)))
    limited = Store(path, **{limit: 30})
    assert limited.search("stale") == limited.list_all() == limited.entries() == []
    assert limited.get("stale") is limited.update("stale", "fresh") is None
    assert list(reasons(limited)) == ["stale"]


def test_a_duplicate_merges_its_metadata(path):
    first = Store(path).add("Likes tea", {"a": 1})
    second = Store(path).add("  likes TEA ", {"b": 2})
    assert (second["id"], second["metadata"], contents(path)) == (first["id"], {"a": 1, "b": 2}, ["Likes tea"])


def test_uses_are_written_with_the_next_write_and_by_themselves(path):
    plain = Store(path)
    key = plain.add("tea")["id"]
    plain.search("tea")
    plain.list_all()
    plain.add("coffee")
    assert json.loads(path.read_bytes())[key]["use_count"] == 2
    plain.search("tea")
    cache.write_uses()
    assert json.loads(path.read_bytes())[key]["use_count"] == 3


def test_a_waiting_use_does_not_bring_back_an_erased_store(path):
    plain = Store(path)
    plain.add("secret")
    plain.search("secret")
    path.unlink()
    path.parent.rmdir()
    cache.write_uses()
    assert (path.parent.exists(), plain.list_all()) == (False, [])


def test_the_tighter_of_the_code_and_the_policy_applies_at_once(path, set_policy):
    write(path, numbered(9))
    own = Store(path, max_entries=5)
    for cap, left in ((7, 5), (3, 3)):
        set_policy(maxEntries=cap)
        own.add(f"under {cap}")
        assert len(contents(path)) == left


@pytest.mark.parametrize("how", ["policy", "marker"])
def test_deleting_destroys_except_under_a_hold(tmp_path, path, set_policy, how):
    write(path, store("a", "b", "c"))
    plain = Store(path)
    assert (plain.delete("a"), plain.delete("a"), reasons(plain)) == (True, False, {})
    if how == "policy":
        set_policy(legalHold=True)
    else:
        write(layout.holds_directory(tmp_path) / "hold.json", {})
    assert (plain.delete("b"), plain.clear(), reasons(plain)) == (True, 1, {"b": "deleted", "c": "deleted"})


def test_prune_counts_for_each_store_and_a_dry_run_changes_nothing(tmp_path, path):
    write(path, numbered(5))
    write(tmp_path / "learn/shared/bob/insights.json", numbered(1))
    before, counts = snapshot(tmp_path), {"private/alice/persona": 3, "shared/bob/insights": 0}
    assert learnpolicy.prune(tmp_path, max_entries=2, dry_run=True) == counts
    assert snapshot(tmp_path) == before
    assert learnpolicy.prune(tmp_path, max_entries=2) == counts
    assert len(contents(path)) == 2


def test_prune_touches_no_unknown_name_and_follows_no_link(tmp_path):
    outside = write(tmp_path / "outside/persona.json", numbered(5))
    write(tmp_path / "data/learn/private/alice/notes.json", numbered(5))
    (tmp_path / "data/learn/private/bob").symlink_to(outside.parent)
    (tmp_path / "data/learn/private/alice/persona.json").symlink_to(outside)
    before = snapshot(tmp_path)
    assert learnpolicy.prune(tmp_path / "data", max_entries=1) == {}
    assert snapshot(tmp_path) == before
