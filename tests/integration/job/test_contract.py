"""What every backend must do, on data that PraisonAI wrote with the library attached. A backend is a row of CASES."""

import contextlib
import itertools
import os
import shutil
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pymongo
import pytest

from learnpolicy.layout import user_key
from learnpolicy_operator.api.standing import Cutoff
from learnpolicy_operator.backends.databases import turns
from learnpolicy_operator.backends.databases.drivers import postgresql, sqlite
from learnpolicy_operator.backends.registry import BACKENDS
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.user_ids import lossy_name
from learnpolicy_operator.cli.pages import export as readable
from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.crashes import crashes
from tests.support.databases import PASSWORD, copy_database, new_database, rows_in
from tests.support.environments import environment
from tests.support.model_server import ModelServer
from tests.support.pages import Page
from tests.support.program import Program
from tests.support.records import days_on
from tests.support.storing import holding, load_writers, looking_things_up

pytestmark = [pytest.mark.xdist_group("contract"), pytest.mark.timeout(300)]

HERS, HIS = "zebrafinch", "wolverine"
AWKWARD = ("ann+x@example.org", "bob'; --")
AGEING = {"max_age_days": 1, "age_scope": "All"}
LISTED = {"databases": [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}]}
DATABASE_STEPS = [
    (postgresql.Postgres, "change"),
    (sqlite.Sqlite, "change"),
    *((pymongo.collection.Collection, name) for name in ("insert_one", "delete_one", "delete_many")),
]


@dataclass(frozen=True)
class Case:
    writer: str
    """A function in tests/support/writers.py."""
    people: tuple[str, str] = ("ann@example.org", "bob")
    environment: str = "learn-backends"
    ages: bool = True
    is_killed: bool = True
    """False where another case takes the same steps."""
    database: str | None = None
    """The kind of a listed database. The writer is given its URL, and runs on a disk that the actions do not see."""

    def steps(self, *file_operations: str) -> list:
        """Where to kill a run. The files that a database's rows go to are written whole, and then renamed."""
        if self.database:
            return [*DATABASE_STEPS, (os, "replace")]
        return [(os, name) for name in file_operations]


CASES = [
    Case("learn_stores"),
    Case("file_memory", is_killed=False),
    Case("sqlite_memory"),
    Case("backlogs"),
    Case("one_session_each", is_killed=False),
    Case("one_session_for_all"),
    Case("sessions_in_sqlite"),
    Case("indexed_sessions"),
    Case("summarised_sessions", is_killed=False),
    Case("conversations_in_sqlite", is_killed=False),
    Case("durable_runs"),
    Case("tool_outputs"),
    Case("generated_id", people=("web:ann", "web:bob"), is_killed=False),
    Case("agents_own_id", people=("web:ann", "web:bob")),
    Case("default_bot", people=("telegram:470011", "telegram:520022"), is_killed=False),
    Case("chroma_memory", environment="backends", ages=False),
    Case("conversations", people=AWKWARD, environment="databases", database="postgresql"),
    Case("conversations", people=AWKWARD, environment="databases", database="sqlite"),
    Case("mongodb_memory", people=AWKWARD, environment="databases", database="mongodb"),
]


def cases(keep=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(keep, CASES)), ids=lambda case: case.database or case.writer)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Each case's data directory and database, written once."""
    with contextlib.ExitStack() as stack:
        model, programs, places = stack.enter_context(ModelServer(recording=False)), {}, {}
        model.script = looking_things_up

        def written(case: Case, request) -> tuple[Path, str | None]:
            if case.environment not in programs:
                program = Program(tmp_path_factory.mktemp("program"), python=environment(case.environment))
                load_writers(programs.setdefault(case.environment, stack.enter_context(program)))
            if case not in places:
                program = programs[case.environment].begin(home := tmp_path_factory.mktemp(case.writer), model.url)
                url = case.database and new_database(case.database, request, home)
                said = dict(zip(case.people, (HERS, HIS), strict=True))
                program.run(f"{case.writer}(*arguments)", arguments=[said, url] if url else [said])
                assert not set(program.run("reported('hooks')").values()) - {"attached", "waiting"}
                places[case] = tmp_path_factory.mktemp("empty") if url else home / ".praisonai", url
            return places[case]

        yield written


class Subject:
    """A copy of one case's data, and the actions on it."""

    def __init__(self, case: Case, original: tuple[Path, str | None], copy: tuple[Path, str | None], run, task) -> None:
        self.her, self.him = case.people
        (self._original, self._original_url), (self._data, self._url) = original, copy
        self._run, self._task, self._settings = run, task, LISTED if case.database else {}
        self.reset()

    def reset(self) -> None:
        shutil.rmtree(self._data)
        # The reports are of a process that many cases share, and name the other cases' directories.
        shutil.copytree(self._original, self._data, ignore=shutil.ignore_patterns("reports"))
        if self._url:
            copy_database(self._original_url, self._url)

    def run(self, *arguments, **settings):
        return self._run(*arguments, **self._settings | settings)

    def age(self, bucket=None, **settings):
        return self.run("prune", bucket, now=days_on(2), **AGEING | settings)

    def erase(self, bucket=None, name="one", **settings):
        return self.run("erase", bucket, request={"user_id": self.her, "name": name}, **settings)

    def export(self, user, bucket=None) -> list[dict]:
        task, outcome = self._task("erase", bucket, dry_run=True, **self._settings), Outcome(dry_run=True)
        rows = list(export(user, Orders(task, datetime.now(UTC)), outcome))
        assert (outcome.result.problems, outcome.result.out_of_reach) == ([], [])
        return rows

    def held_on(self, user, bucket=None) -> Counter:
        """How many records there are in each state."""
        return Counter(row["state"] for row in self.export(user, bucket))

    def traces(self, text, bucket=None) -> list[str]:
        objects = [key for key, content in (bucket.versions() if bucket else ()) if text.encode() in content]
        return holding(self._data, text) + objects + ["the database"] * (text in self._database())

    def _database(self) -> str:
        """Of a file, also the bytes that no row has any more."""
        is_file = self._url and "://" not in self._url
        return str(Path(self._url).read_bytes() if is_file else self._url and rows_in(self._url))

    def bytes(self) -> dict:
        files = (path for path in self._data.rglob("*") if path.is_file() and "-shm" not in path.name)
        return {path: path.read_bytes() for path in files} | {"database": self._database()}

    def named_after_her(self) -> list[Path]:
        return [path for path in self._data.rglob("*") if lossy_name(self.her.rpartition(":")[2]) in path.name]


@pytest.fixture
def subject(case, written, data, run, task, request, monkeypatch):
    if url := case.database and new_database(case.database, request, data.parent):
        monkeypatch.setenv("DATABASE_URL", url)
        monkeypatch.setattr(turns, "BATCH_ROWS", 3)
    return Subject(case, written(case, request), (data, url), run, task)


@cases()
def test_an_export_has_the_persons_words_and_nobody_elses_and_changes_nothing(subject):
    before = subject.bytes()
    hers, his = str(subject.export(subject.her)), str(subject.export(subject.him))
    assert (HERS in hers, HIS in hers, HERS in his, HIS in his) == (True, False, False, True)
    assert subject.export("carol") == []
    assert subject.bytes() == before


@cases()
def test_the_page_has_the_persons_words_once_and_nothing_internal(subject, case, capsysbinary):
    rows = subject.export(subject.her)
    subject.age()
    readable.write([*rows, *subject.export(subject.her)], [], ["her"], None)
    page = Page(capsysbinary.readouterr().out.decode())
    said = {"summarised_sessions": 3, "backlogs": 2}.get(case.writer, 1)
    assert {sum(text.endswith(HERS) for text in texts) for texts in page.texts.values()} - {0} == {said}
    assert page.internals == []


@cases(lambda case: not case.database)
def test_no_file_is_claimed_by_two_backends(subject, data):
    at, files = DataDirectory(data, read_only=True), (path for path in data.rglob("*") if path.is_file())
    assert max(sum(each.claims(at, file.relative_to(data).parts) for each in BACKENDS) for file in files) == 1


@cases()
@pytest.mark.parametrize("where", ["live", "archived", "shipped"])
def test_an_erasure_leaves_no_byte_of_the_person_and_all_of_everyone_else(subject, request, where):
    bucket = request.getfixturevalue("bucket") if where == "shipped" else None
    if where != "live":
        assert subject.age(bucket).problems == []
    hers, his = subject.export(subject.her, bucket), subject.export(subject.him, bucket)
    result = subject.erase(bucket)
    assert (result.erased, result.problems, result.out_of_reach) == (len(hers), [], [])
    assert subject.traces(HERS, bucket) == subject.traces(subject.her.rpartition(":")[2] + '"', bucket) == []
    assert [row["record"]["id"] for row in subject.export(subject.him, bucket)] == [row["record"]["id"] for row in his]
    assert subject.traces(HIS, bucket)
    assert subject.named_after_her() == subject.traces(PASSWORD, bucket) == []


@cases()
def test_two_ids_whose_records_lie_side_by_side_are_erased_by_one_request(subject):
    held = len(subject.export(subject.her)) + len(subject.export(subject.him))
    result = subject.run("erase", request={"user_id": subject.her, "aliases": [subject.him]})
    assert (result.erased, result.unmatched, result.problems, result.out_of_reach) == (held, [], [], [])
    assert subject.traces(HERS) == subject.traces(HIS) == []


@cases(lambda case: case.ages)
def test_what_is_too_old_is_archived_and_can_be_restored(subject, bucket):
    live, his = subject.held_on(subject.her)["live"], subject.held_on(subject.him)["live"]
    assert subject.run("prune", **AGEING).evicted == {}
    foreseen, result = subject.age(bucket, dry_run=True), subject.age(bucket)
    assert (result.evicted, result.problems, result.out_of_reach) == (foreseen.evicted, [], [])
    assert subject.held_on(subject.her, bucket) == {"shipped": live}
    assert subject.traces(HERS) == []

    refused = subject.run("restore", bucket, request={"user_id": subject.her, "name": "late"}, now=days_on(2), **AGEING)
    assert (refused.restored, refused.refused) == (0, live)
    result = subject.run("restore", bucket, request={"user_id": subject.her})
    assert (result.restored, result.problems, result.out_of_reach) == (live, [], [])
    assert (subject.held_on(subject.her, bucket), subject.held_on(subject.him, bucket)) == (
        {"live": live},
        {"shipped": his},
    )
    assert HERS in str(subject.export(subject.her, bucket))


@cases(lambda case: case.ages)
def test_a_hold_stops_erasure_and_purging_until_it_is_lifted(subject):
    count, purging = subject.held_on(subject.her).total(), {"purge_after_days": 1, "now": days_on(9)}
    subject.age(holds=["P"])
    assert subject.erase().held
    assert subject.run("prune", **purging).purged == 0
    assert subject.held_on(subject.her) == {"archived": count}
    assert subject.run("prune", releases=["P"], **purging).purged
    assert subject.traces(HERS) == subject.traces(HIS) == []


@cases(lambda case: case.ages and case.is_killed)
def test_ageing_killed_at_any_step_loses_nothing_and_archives_nothing_twice(case, subject):
    count = subject.held_on(subject.her).total()
    for at in itertools.count():
        subject.reset()
        crashed = crashes(subject.age, at, case.steps("write", "replace", "unlink"))
        assert subject.age().problems == []
        assert subject.held_on(subject.her) == {"archived": count}, at
        if not crashed:
            break
    assert at > 2


@cases(lambda case: case.is_killed)
def test_an_erasure_killed_at_any_step_is_finished_by_the_next(case, subject):
    his = subject.held_on(subject.him)
    for at in itertools.count():
        subject.reset()
        crashed = crashes(subject.erase, at, case.steps("write", "replace", "unlink", "rmdir"))
        result = subject.erase()
        assert (result.problems, result.out_of_reach, result.not_found, subject.traces(HERS)) == ([], [], False, []), at
        assert (subject.held_on(subject.him), subject.named_after_her()) == (his, []), at
        if not crashed:
            break
    assert at > 2


@cases(lambda case: case.ages and case.is_killed)
def test_a_restore_killed_at_any_step_is_finished_by_the_next(case, subject, data):
    count = subject.held_on(subject.her).total()

    def restore():
        return subject.run("restore", request={"user_id": subject.her})

    for at in itertools.count():
        subject.reset()
        subject.age()
        crashed = crashes(restore, at, case.steps("replace", "unlink"))
        assert restore().problems == []
        for leftover in data.rglob(".*.archive.json.*.tmp"):  # It is exported or named, until a purge removes it.
            leftover.unlink()
        assert subject.held_on(subject.her) == {"live": count}, at
        if not crashed:
            break
    assert at > 2


@cases()
@pytest.mark.parametrize("known_from", ["volume", "bucket"])
def test_a_prune_erases_again_what_a_restored_backup_brings_back(subject, request, data, tmp_path_factory, known_from):
    bucket = request.getfixturevalue("bucket") if known_from == "bucket" else None
    his = subject.held_on(subject.him)
    count = subject.erase(bucket).erased
    shutil.copytree(data / ".learnpolicy/erased", kept := tmp_path_factory.mktemp("kept") / "erased")
    subject.reset()
    if known_from == "volume":
        shutil.copytree(kept, data / ".learnpolicy/erased")
    before = subject.bytes()
    assert subject.run("prune", bucket, dry_run=True).erased_again >= count
    assert subject.bytes() == before
    result = subject.run("prune", bucket)
    assert (result.problems, result.erased_again >= count) == ([], True)
    assert subject.traces(HERS, bucket) == subject.named_after_her() == []
    assert subject.held_on(subject.him, bucket) == his
    assert subject.run("prune", bucket).erased_again == 0


@cases()
def test_a_prune_leaves_what_a_person_has_said_since_their_erasure(subject, data):
    hers, at = subject.held_on(subject.her), time.time() - 3600
    (erased := data / ".learnpolicy/erased").mkdir(parents=True)
    (erased / user_key(subject.her)).write_text(Cutoff(at=at, through=at - 60).model_dump_json())
    result = subject.run("prune")
    assert (result.problems, result.erased_again, subject.held_on(subject.her)) == ([], 0, hers)
