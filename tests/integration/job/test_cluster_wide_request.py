"""The Job's part in a ClusterLearnErasure."""

from learnpolicy_operator.api.summary import request_name
from learnpolicy_operator.job.execute import execute
from tests.support.records import PERSONA, contents, record, write


def test_a_receipt_that_a_team_could_have_written_does_not_spare_its_data(task, tmp_path):
    erasure = task("erase", None, request={"user_id": "alice", "name": request_name("ticket")})
    write(tmp_path / ".praisonai/learn/private/bob/persona.json", {})
    execute(erasure)
    assert any(tmp_path.rglob("receipts/erase.*"))
    write(tmp_path / PERSONA, {"kept back": record("kept back")})
    result = execute(erasure)
    assert (result.already_done, result.erased, contents(tmp_path / PERSONA)) == (False, 1, [])
    assert execute(erasure).erased == 1, "a Job that is repeated keeps the count"
