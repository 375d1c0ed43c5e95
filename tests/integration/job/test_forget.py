"""A forgotten fact on its way through the bucket and back."""

from learnpolicy_operator.api.reading import Question
from learnpolicy_operator.job.actions.audit import audit
from learnpolicy_operator.job.answer import answer
from tests.support.records import contents, write
from tests.support.remembering import LONG_TERM, fact


def test_a_hold_stops_no_forgetting_and_a_shipped_fact_returns_only_by_its_id(task, run, bucket, tmp_path):
    file = write(tmp_path / LONG_TERM, [fact("a", "Avoids peanuts"), fact("c", "Lives in Oslo")])
    assert run("prune", bucket, holds=["P"]).held

    def rows(verb, **more):
        frames = list(answer(Question(verb=verb, task=task("erase", bucket), user="alice", **more)))
        assert not [frame for frame in frames if "unread" in frame]
        return [frame["row"] for frame in frames if "row" in frame]

    assert rows("forget", keys=[rows("facts")[0]["key"]])[0] == {"evicted": 1}
    assert (run("prune", bucket).shipped, contents(file)) == (1, ["Lives in Oslo"])
    assert run("restore", bucket, request={"name": "all", "user_id": "alice"}).restored == 0
    assert run("restore", bucket, request={"name": "one", "entry_ids": ["a"]}).restored == 1
    assert contents(file) == ["Lives in Oslo", "Avoids peanuts"]
    found = audit(task("prune", bucket), verify=True, progress=lambda _: None)
    assert (found.is_clean, "forget" in [receipt.action for receipt in found.receipts]) == (True, True)
