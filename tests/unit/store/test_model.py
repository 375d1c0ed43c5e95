"""The store against a list, over any sequence of calls."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from learnpolicy import Store
from learnpolicy.store import cache
from tests.support.records import contents

TEXTS = st.sampled_from(["tea", "Tea ", "coffee", "green tea", "milk", "\u00e9\ud83d", "water"])
DAY = 86_400


@dataclass
class Entry:
    key: str
    content: str
    created: float
    updated: float
    active: float
    uses: int = 0


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.path = Path(tempfile.mkdtemp(), "persona.json")
        self.now, self.live, self.archived = 2e9, [], []
        self.clock = mock.patch("time.time", lambda: self.now)
        self.clock.start()
        self.limit(3, 5, 9)

    def teardown(self):
        self.clock.stop()
        shutil.rmtree(self.path.parent)

    def why_expired(self, entry):
        if self.age and entry.created < self.now - self.age * DAY:
            return "age"
        return "idle" if self.idle and entry.active < self.now - self.idle * DAY else None

    def evict(self, entry, reason):
        self.live.remove(entry)
        self.archived.append((entry.content, reason))

    def expire(self):
        self.now += 1
        for entry in list(self.live):
            if reason := self.why_expired(entry):
                self.evict(entry, reason)

    def cap(self, spared=None):
        while self.most and len(self.live) > self.most:
            self.evict(min((e for e in self.live if e is not spared), key=lambda e: (e.uses, e.created)), "cap")

    def use(self, found, candidates, limit):
        expected = [entry for entry in candidates if not self.why_expired(entry)][:limit]
        assert [each["id"] for each in found] == [entry.key for entry in expected]
        for entry in expected:
            entry.uses, entry.active = entry.uses + 1, self.now

    @rule(most=st.integers(0, 4), idle=st.sampled_from([0, 5]), age=st.sampled_from([0, 9]))
    def limit(self, most, idle, age):
        self.most, self.idle, self.age = most, idle, age
        self.store = Store(self.path, max_entries=most, retention_days=idle, max_age_days=age)

    @rule(days=st.integers(1, 6))
    def wait(self, days):
        self.now += days * DAY

    @rule()
    def restart(self):
        cache.write_uses()
        cache._cache.files.clear()

    @rule(text=TEXTS)
    def add(self, text):
        self.expire()
        key = self.store.add(text)["id"]
        entry = next((e for e in self.live if e.content.strip().lower() == text.strip().lower()), None)
        if entry is None:
            self.live.append(entry := Entry(key, text, self.now, self.now, self.now))
        assert key == entry.key
        self.cap(entry)

    @rule(index=st.integers(0, 3), text=TEXTS)
    def update(self, index, text):
        key = self.live[index].key if index < len(self.live) else "absent"
        self.expire()
        entry = next((entry for entry in self.live if entry.key == key), None)
        assert bool(self.store.update(key, text)) == bool(entry)
        if entry:
            entry.content, entry.updated, entry.active = text, self.now, self.now
        self.cap(entry)

    @rule(index=st.integers(0, 3))
    def delete(self, index):
        if index < len(self.live):
            assert self.store.delete(self.live.pop(index).key)

    @rule(query=st.sampled_from(["TEA", "e", ""]), limit=st.integers(1, 3))
    def search(self, query, limit):
        self.use(self.store.search(query, limit), [e for e in self.live if query.lower() in e.content.lower()], limit)

    @rule(limit=st.integers(1, 3))
    def list_all(self, limit):
        self.use(self.store.list_all(limit), sorted(self.live, key=lambda entry: -entry.updated), limit)

    @rule()
    def prune(self):
        before = len(self.archived)
        self.expire()
        self.cap()
        assert self.store.prune() == len(self.archived) - before

    @invariant()
    def the_files_agree(self):
        assert contents(self.path) == [entry.content for entry in self.live]
        assert [(each["content"], each["reason"]) for each in self.store.archived()] == self.archived


TestStoreAgainstAModel = Machine.TestCase
TestStoreAgainstAModel.settings = settings(max_examples=60, stateful_step_count=40, derandomize=True, deadline=None)
