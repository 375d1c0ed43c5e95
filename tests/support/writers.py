"""Each way in which PraisonAI keeps what people say, driven through its own interfaces. It runs inside a Program."""

import asyncio
import functools
import os
import time
from pathlib import Path

from praisonaiagents import Agent, ExecutionConfig, MemoryConfig
from praisonaiagents.session.context import clear_session_context, set_session_context


def agent(memory=None, **options):
    return Agent(name="Support", instructions="Help.", memory=memory, llm="local-model", output="silent", **options)


def as_speaker(person, work):
    platform, _, user = person.rpartition(":")
    token = set_session_context(platform=platform, user_id=user)
    try:
        return work()
    finally:
        clear_session_context(token)


def one_session_each(said):
    for number, (person, text) in enumerate(said.items()):
        memory = MemoryConfig(user_id=person, history=True, session_id=f"s{number}", auto_save=f"copy{number}")
        agent(memory).start(text)


def one_session_for_all(said):
    """With no session id, PraisonAI names the session after the agent."""
    for person, text in said.items():
        agent(MemoryConfig(user_id=person, history=True)).chat(text)


def _sessions_in(store, said):
    for number, (person, text) in enumerate(said.items()):
        for session in (f"own{number}", "shared"):
            as_speaker(person, functools.partial(store.add_user_message, session, text))
            as_speaker(person, functools.partial(store.add_assistant_message, session, "Noted."))


def sessions_in_sqlite(said):
    from praisonaiagents.session.sqlite_transcript_store import SqliteTranscriptStore

    _sessions_in(SqliteTranscriptStore(), said)


def indexed_sessions(said):
    from praisonaiagents.session.sqlite_store import SqliteSessionStore

    _sessions_in(SqliteSessionStore(), said)


def summarised_sessions(said):
    from praisonaiagents.session.hierarchy import HierarchicalSessionStore

    store = HierarchicalSessionStore(active_window=2)
    for number, (person, text) in enumerate(said.items()):
        for _ in range(3):
            as_speaker(person, functools.partial(store.add_user_message, f"s{number}", text))
        as_speaker(person, functools.partial(store.create_snapshot, f"s{number}"))


def durable_runs(said):
    for person, text in said.items():
        talking = agent(execution=ExecutionConfig(durable=True))
        as_speaker(person, lambda: asyncio.run(talking.achat(text)))  # noqa: B023


def look_up(text: str) -> dict:
    """Look something up."""
    return {"page": f"{text} " * 9000}


def tool_outputs(said):
    for person, text in said.items():
        agent(MemoryConfig(user_id=person), tools=[look_up]).chat(f"Look up {text}")


def learn_stores(said):
    for person, text in said.items():
        agent(MemoryConfig(user_id=person, learn=True))._memory_instance.learn.capture_persona(text)


def file_memory(said):
    for person, text in said.items():
        agent(MemoryConfig(user_id=person)).chat(text)


def backlogs(said):
    """Of two agents, in the library's own format."""
    from learnpolicy.turns.backlog_file import BacklogFile, directory_of

    for name in ("Support", "Sales"):
        for person, text in said.items():
            common = {"at": time.time(), "user": person, "erasures": []}
            turn = [{"role": "user", "text": text}, {"role": "assistant", "text": "Noted."}]
            file = BacklogFile.of(directory_of(Path(".praisonai"), "memory", name), person)
            file.append([each | common | {"id": os.urandom(8).hex()} for each in turn])


def sqlite_memory(said):
    for person, text in said.items():
        own = agent(MemoryConfig(user_id=person, backend="sqlite"))
        own._memory_instance.store_long_term(text)


def chroma_memory(said):
    for person, text in said.items():
        own = agent(MemoryConfig(user_id=person, backend="chroma", config={"collection_name": "own"}))
        assert own._memory_instance.provider == "chroma"
        own._memory_instance.store_long_term(text)


def generated_id(said):
    shared = agent(learn=True)
    for person, text in said.items():
        as_speaker(person, lambda: asyncio.run(shared.achat(text)))  # noqa: B023
        as_speaker(person, functools.partial(shared._memory_instance.learn.capture_persona, text))


def agents_own_id(said):
    shared = agent(MemoryConfig(user_id="support"))
    for person, text in said.items():
        as_speaker(person, lambda: asyncio.run(shared.achat(text)))  # noqa: B023


def new_bot(saves=True):
    from praisonai_bot.bots._defaults import apply_bot_smart_defaults
    from praisonai_bot.bots._session import BotSessionManager, build_session_manager
    from praisonaiagents.bots import BotConfig

    config, shared = BotConfig(token="none"), agent()
    shared._explicit_empty_tools = True
    apply_bot_smart_defaults(shared, config)
    manager = build_session_manager(config, "telegram") if saves else BotSessionManager(platform="telegram")
    numbers = iter(range(1000))

    def say(person, text):
        user = person.removeprefix("telegram:")
        asyncio.run(manager.chat(shared, user, text, chat_id=user, message_id=f"m{next(numbers)}"))

    return say


def default_bot(said):
    say = new_bot()
    for person, text in said.items():
        say(person, text)
        say(person, "Thank you.")


def beyond_reach(text):
    """Writers that no backend covers."""
    from praisonai_bot.bots._approval_store import ApprovalStore
    from praisonaiagents.paths import get_data_dir, get_storage_dir
    from praisonaiagents.runs import RunRecord, SQLiteRunLedger
    from praisonaiagents.storage.backends import FileBackend

    SQLiteRunLedger().upsert(RunRecord(run_id="one", progress=text))
    FileBackend(storage_dir=str(get_storage_dir())).save("note", {"text": text})
    ApprovalStore(path=get_data_dir() / "state/approvals.sqlite")


def conversations(said, url):
    from praisonai.db.adapter import PraisonAIDB

    with PraisonAIDB(database_url=url) as adapter:
        for person, text in said.items():
            agent(MemoryConfig(user_id=person, db=adapter)).chat(text)


def conversations_in_sqlite(said):
    os.makedirs(".praisonai", exist_ok=True)
    conversations(said, ".praisonai/chats.db")


def mongodb_memory(said, url):
    config = {"connection_string": url, "database": url.split("/")[3].split("?")[0], "min_pool_size": 0}
    for person, text in said.items():
        own = agent(MemoryConfig(user_id=person, backend="mongodb", config={"config": config}))
        own.chat(text)
        own._memory_instance.store_long_term(text), own._memory_instance.store_short_term(text)


def knowledge(said):
    """By default it goes to `knowledge.db` in the working directory."""
    from praisonaiagents.knowledge import Knowledge

    for person, text in said.items():
        Knowledge().store(text, user_id=person)
