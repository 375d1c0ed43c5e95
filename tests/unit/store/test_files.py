"""Files as they really come."""

import json
import os
import re

import pytest

from learnpolicy import Store, StoreError
from learnpolicy.store import cache, reading
from tests.support.records import ago, contents, numbered, record, store, write

SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "trailing space": lambda text: (text + " \n\n").encode(),
    "one line": lambda text: json.dumps(json.loads(text)).encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_a_store_and_an_archive_saved_by_an_editor_read_the_same(path, archive, saved):
    for file, document in ((path, store("\u65e5\u672c\u8a9e", "b")), (archive, [record("earlier")])):
        write(file, document).write_bytes(saved(json.dumps(document, indent=2, ensure_ascii=False)))
    Store(path, max_entries=2).add("c")
    assert (contents(path), contents(archive)) == (["b", "c"], ["earlier", "\u65e5\u672c\u8a9e"])
    assert len(list(path.parent.iterdir())) == 2


def test_add_many_takes_texts_and_pairs(path):
    added = Store(path).add_many(["tea", "cats", "ok", ("Oslo", {"kind": "city"}), ["Alta", None]])
    assert contents(path) == ["tea", "cats", "ok", "Oslo", "Alta"]
    assert [entry["metadata"] for entry in added] == [{}, {}, {}, {"kind": "city"}, {}]


@pytest.mark.parametrize("items", ["tea", "ok", {"tea": {"a": 1}}, ["tea", None], ["tea", ("a",)], [("a", None, 1)]])
def test_add_many_refuses_anything_else_and_adds_nothing(path, items):
    with pytest.raises(TypeError, match=r"a string or a \(content, metadata\) pair"):
        Store(path).add_many(items)
    assert not path.exists()


@pytest.mark.parametrize("empty", [b"", b"\n", b"\xef\xbb\xbf"])
def test_an_empty_file_is_an_empty_store_or_archive(path, archive, empty):
    for file in (path, archive):
        write(file, {}).write_bytes(empty)
        os.utime(file, (1, 1))
    Store(path, max_entries=1).add_many([("a", None), ("b", None)])
    assert (contents(path), contents(archive), len(list(path.parent.iterdir()))) == (["b"], ["a"], 2)


@pytest.mark.parametrize("ending", ["", "Z", ".5Z", "+0000", ".123456789+00:00", "-05:00"])
def test_every_spelling_of_a_time_expires(path, ending):
    times = {name: ago(days)[:19] + ending for name, days in (("old", 40), ("new", 20))}
    write(path, store(*(record(name, created_at=time, updated_at=time) for name, time in times.items())))
    assert (Store(path, retention_days=30).prune(), contents(path)) == (1, ["new"])


def test_bad_records_and_unknown_fields_are_kept_and_stop_nothing(path, archive):
    odd = record("odd", 3, metadata=None, use_count="2", last_used=7, colour="red", reason="mine")
    write(
        path, {"null": record("x", 9) | {"content": None}, "text": "just text", "odd": odd, "bare": {"content": "bare"}}
    )
    plain = Store(path)
    assert [each["content"] for each in plain.entries()] == ["odd", "bare"]
    plain.add("new")
    assert json.loads(path.read_bytes())["odd"] == odd
    Store(path, max_entries=1).add("last")
    archived = json.loads(archive.read_bytes())
    assert len(archived) == 5
    assert [(each["colour"], each["learnpolicy_shadowed"]) for each in archived if "colour" in each] == [
        ("red", {"reason": "mine"})
    ]


@pytest.mark.parametrize("text", ["half an emoji \ud83d", "\u05e9\u05dc\u05d5\u05dd \U0001f600", 'a\n},\n"\u2028\0'])
def test_any_text_survives_the_store_and_the_archive(path, archive, text):
    capped = Store(path, max_entries=1)
    capped.add(text, {text: text})
    assert contents(path) == [text]
    capped.add("next")
    assert contents(archive) == [each["content"] for each in capped.archived()] == [text]


@pytest.mark.parametrize("damage", [b'[{"id": "a"}, {"id": "b', b'{"not": "a list"}', b'[{"id": nope}\n]', b"\xff\xfe"])
def test_a_damaged_archive_is_kept_and_eviction_goes_on(path, archive, damage):
    write(path, numbered(1))
    archive.write_bytes(damage)
    os.utime(archive, (1, 1))
    Store(path, max_entries=1).add("new")
    (kept,) = path.parent.glob("*.corrupt")
    assert re.fullmatch(rf"persona\.archive\.json\.{os.getpid()}\.\d+\.corrupt", kept.name)
    assert (kept.read_bytes(), contents(archive), contents(path)) == (damage, ["fact 0"], ["new"])


@pytest.mark.parametrize("damage", [b'{"a": {"content": "tor', b"[1, 2]", b"[" * 100_000])
def test_a_damaged_store_is_kept_and_reported(path, caplog, damage):
    write(path, {}).write_bytes(damage)
    Store(path).add("new")
    (kept,) = path.parent.glob("persona.json.*.corrupt")
    assert (kept.read_bytes(), contents(path)) == (damage, ["new"])
    assert (kept.name in caplog.text, "alice" in caplog.text) == (True, False)


def test_an_append_leaves_earlier_bytes_alone(path, archive):
    write(archive, [record("stock")])
    before, inode = archive.read_bytes().rstrip(b"]\n "), archive.stat().st_ino
    Store(path, max_entries=1).add_many([("a", None), ("b", None)])
    assert (archive.read_bytes().startswith(before), archive.stat().st_ino) == (True, inode)


@pytest.mark.parametrize("user", ["alice", "a+b@example.com", "Zo\u00eb O'Neil", "user:42", "50%", "a..b"])
def test_ordinary_ids_keep_their_paths(tmp_path, user):
    assert Store.for_user(tmp_path, user).path == tmp_path / "learn/private" / user / "persona.json"


def test_no_id_reaches_another_users_directory(tmp_path):
    users = ["alice", "bob/../alice", "../../../x", "/etc", ".", "..", "alice/", "a\0", "\ud800", "%lp-.", "x" * 999]
    for user in users:
        Store.for_user(tmp_path, user).add(ascii(user))
    assert [[each["content"] for each in Store.for_user(tmp_path, u).entries()] for u in users] == [
        [ascii(u)] for u in users
    ]
    assert {file.parents[1] for file in tmp_path.rglob("*.json")} == {tmp_path / "learn/private"}


def test_what_is_past_a_limit_is_refused_and_nothing_is_lost(path, monkeypatch):
    plain = Store(path)
    plain.add("kept")
    nested = {}
    for _ in range(100):
        nested = {"a": nested}
    with pytest.raises(ValueError, match="4 MiB"):
        plain.add("x" * (5 << 20))
    with pytest.raises(ValueError, match="64 deep"):
        plain.add("deep", nested)
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(StoreError, match="limit of 1 MiB"):
        plain.add("x" * (2 << 20))
    assert contents(path) == [each["content"] for each in plain.entries()] == ["kept"]
    os.truncate(path, 2 << 20)
    with pytest.raises(StoreError, match="limit of 1 MiB"):
        plain.search("kept")


def test_a_gateway_keeps_a_bounded_number_of_stores_and_no_descriptor(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    descriptors = len(os.listdir("/dev/fd"))
    stores = [Store.for_user(tmp_path, f"user{number}") for number in range(10_000)]
    for each in stores:
        each.add("tea")
    assert len(cache._cache.files) == cache.MAX_STORES
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert [each["content"] for each in stores[0].entries()] == ["tea"]
