"""On PraisonAI's other learn backends its own store runs, with the policy's limits put on."""

import contextlib

import pytest

from learnpolicy import report
from tests.support import databases
from tests.support.environments import environment
from tests.support.program import Program
from tests.support.records import ARCHIVE, PERSONA, ago, contents


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("program"), python=environment("learn-backends")) as program:
        yield program


@pytest.mark.parametrize("backend", ["sqlite", "redis", "mongodb"])
def test_limits_are_clamped_on_and_the_report_names_the_backend(program, under_policy, tmp_path, backend):
    servers = {"redis": databases.redis, "mongodb": databases.mongod, "sqlite": lambda _: contextlib.nullcontext()}
    under_policy(maxEntries=2, maxAgeDays=30, legalHold=True, dataPaths=[str(tmp_path / ".praisonai")])
    with servers[backend](tmp_path) as url:
        left = program.run(
            """
            from praisonaiagents import LearnConfig
            from praisonaiagents.memory.learn import LearnManager
            from learnpolicy import report

            persona = LearnManager(LearnConfig(backend=backend, db_url=url, max_entries=9), "alice")._stores["persona"]
            persona.add("ancient").created_at = long_ago
            persona._save()
            hidden = persona.search("ancient")
            for text in "abc":
                last = persona.add(text)
            persona.delete(last.id)
            report.write()
            hidden, [entry.content for entry in persona.list_all()]
            """,
            backend=backend,
            url=url,
            long_ago=ago(40),
        )
    assert left == [[], ["b"]]
    assert not (tmp_path / PERSONA).exists()
    assert contents(tmp_path / ARCHIVE) == ["ancient", "a", "c"]
    assert report.ReportedLocation("learn", backend, "") in report.read(tmp_path / ".praisonai")[-1].places
