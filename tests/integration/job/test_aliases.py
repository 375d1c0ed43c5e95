"""One erasure for a person who has several ids."""

import json

import pytest

from learnpolicy.layout import user_key
from tests.support.records import numbered, record, write

MAIL, CHAT = "maria@example.com", "telegram:4711"


@pytest.fixture
def erase_all(run):
    def erase_all(first, *aliases, bucket=None, **request):
        return run("erase", bucket, request={"user_id": first, "aliases": list(aliases)} | request)

    return erase_all


def persona(data, user):
    return write(data / f"learn/private/{user}/persona.json", numbered(2))


def test_each_id_is_erased_and_announced_and_is_in_no_receipt(erase_all, data):
    files = [persona(data, user) for user in (MAIL, "maria", "bob")]
    result = erase_all("maria", MAIL, name=f"forget-{MAIL}", reference=f"DSR-7 from {MAIL.upper()}")
    assert (result.erased, result.unmatched, [file.exists() for file in files]) == (4, [], [False, False, True])
    assert {file.name for file in data.glob(".learnpolicy/erasures/*")} >= {user_key(MAIL), user_key("maria")}
    receipts = [json.loads(file.read_text()) for file in data.glob(".learnpolicy/receipts/erase.*")]
    assert {(each["request"], each["reference"], *each["aliasKeys"]) for each in receipts} == {
        ("forget-*", "DSR-7 from *", user_key(MAIL))
    }


def test_what_an_alias_has_shipped_is_erased_and_an_id_that_matches_nothing_is_named(erase_all, run, bucket, data):
    write(data / f"learn/private/{MAIL}/persona.archive.json", [record("old")])
    assert run("prune", bucket).shipped == 1
    result = erase_all(CHAT, MAIL, "typo", bucket=bucket)
    assert (result.erased, result.not_found, result.unmatched) == (1, False, ["userId", "aliases[1]"])
    assert [key for key, _ in bucket.versions() if user_key(MAIL) in key] == []


def test_a_name_stands_for_its_ids_in_any_order_and_for_no_others(erase_all, data):
    erase_all(MAIL, CHAT)
    file = persona(data, "bob")
    assert erase_all(CHAT, MAIL).already_done
    for ids in ((MAIL,), (MAIL, "bob"), (MAIL, CHAT, "bob")):
        assert [problem.reason for problem in erase_all(*ids).problems] == ["ReceiptConflict"]
    assert file.exists()


def test_another_spelling_that_is_an_alias_is_not_named_as_left(erase_all, data):
    files = [persona(data, user) for user in (MAIL, MAIL.title(), MAIL.upper())]
    (left,) = erase_all(MAIL, MAIL.title()).out_of_reach
    assert (user_key(MAIL.upper())[:8] in left, [file.exists() for file in files]) == (True, [False, False, True])
