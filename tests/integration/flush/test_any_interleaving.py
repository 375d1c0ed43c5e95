"""Many people's turns on one Agent, among kills, model faults and erasures, in an order that a seed decides."""

import contextlib
import json
import random
import re
import sqlite3
import time
from collections import Counter

import pytest

from learnpolicy import layout
from learnpolicy_operator.api.task import Origin, RequestOrders, Task
from learnpolicy_operator.job.execute import execute
from tests.support.model_server import Reply, script
from tests.support.program import Program

PEOPLE = [f"p{number}" for number in range(5)]
STEPS = {"talk": 20, "kill": 2, "erase": 2, "fault": 3, "mend": 3}
FAULTS = [Reply(status=503), Reply(status=400), Reply("How can I help?")]
AGENT = """
    from concurrent.futures import ThreadPoolExecutor
    agent = new_agent({"backend": backend, "user_id": "support"}, compaction=False)

    def turn(user, message, how):
        with speaking(user):
            return say(agent, message, how)
"""


def owners_in(text):
    return set(re.findall(r"secret-(p\d)-", text))


def stored(data, backend, person):
    file = data / (f"memory/{person}/long_term.json" if backend == "file" else f"long_term_{person}.db")
    if backend == "file":
        texts = [item["content"] for item in json.loads(file.read_bytes())] if file.exists() else []
    else:
        texts = rows_of(file) if file.exists() else []
    return Counter(text.rpartition(" ")[2] for text in texts if text.startswith("The user's"))


def rows_of(file):
    with contextlib.closing(sqlite3.connect(file)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE name = 'long_term_memory'").fetchall()
        return [row[0] for row in database.execute("SELECT content FROM long_term_memory")] if tables else []


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("seed", "backend"), [(1, "file"), (2, "sqlite")])
def test_no_text_reaches_another_person_and_every_fact_is_stored_once(tmp_path, model, seed, backend):
    chance, data, said = random.Random(seed), tmp_path / ".praisonai", {person: [] for person in PEOPLE}
    policy = {"format": 1, "dataPaths": [str(data)], "flush": {"idleSeconds": 0.05, "timeoutSeconds": 120}}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    env = {"LEARNPOLICY_FILE": str(tmp_path / "policy.json"), "OPENAI_BASE_URL": model.url}
    steps = [step for step, count in STEPS.items() for _ in range(count)]
    chance.shuffle(steps)

    def slowly(request):
        time.sleep(0.03)  # So that kills and erasures come in the middle of flushes.
        return script(request)

    def start():
        program = running.enter_context(Program(tmp_path, env=env))
        program.run(AGENT, backend=backend)
        return program

    model.answer_flushes(slowly)
    with contextlib.ExitStack() as running:
        program = start()
        for number, step in enumerate(["talk", *steps]):
            if step == "talk":
                turns = [
                    (
                        person,
                        f"My item{number} is secret-{person}-{number}.",
                        chance.choice(["sync", "async", "stream"]),
                    )
                    for person in chance.sample(PEOPLE, 3)
                ]
                program.run("with ThreadPoolExecutor() as pool: list(pool.map(turn, *zip(*turns)))", turns=turns)
                for person, *_ in turns:
                    said[person].append(f"secret-{person}-{number}")
            elif step == "kill":
                running.close()
                program = start()
            elif step == "erase":
                person = max(PEOPLE, key=lambda each: len(said[each]))
                origin = Origin(cluster="c", namespace="n", workload="deployment.w", volume="v")
                erasure = RequestOrders(name=f"erasure-{number}", user_id=person)
                execute(
                    Task(action="erase", origin=origin, policies=[], revision="r", paths=[str(data)], request=erasure)
                )
                said[person].clear()
            else:
                model.answer_flushes(chance.choice(FAULTS) if step == "fault" else slowly)
        model.answer_flushes(slowly)
        program.run("turn('stranger', 'Hello.', 'sync'); drain()")

    assert not owners_in(model.prompt)
    assert max(len(owners_in(request.text())) for request, _ in model.exchanges) == 1
    assert {person: stored(data, backend, person) for person in PEOPLE} == {p: Counter(said[p]) for p in PEOPLE}
    for file in filter(lambda path: path.is_file(), data.rglob("*")):
        for person in owners_in(file.read_bytes().decode(errors="replace")):
            assert person in str(file.relative_to(data)) or layout.user_key(person) in file.name
