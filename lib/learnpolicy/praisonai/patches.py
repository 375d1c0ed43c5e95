"""Every attribute of PraisonAI that we patch or use privately, and the guarantees that rest on it.

`learnpolicy.patching` says how to read a row. A later patch of the same attribute goes around an earlier one.
"""

from __future__ import annotations

from learnpolicy.patching import Guarantee, Patch, Row

PACKAGE = "praisonaiagents"

LIMITS: Guarantee = "limits"
HOLDS: Guarantee = "holds"
PRIVACY: Guarantee = "privacy"
FLUSH: Guarantee = "flush"
TIES: Guarantee = "ties"


def _patch(module: str, guarantees: tuple[Guarantee, ...], adapter: str, *rows: Row, package: str = PACKAGE) -> Patch:
    return Patch(f"{package}.{module}".rstrip("."), guarantees, f"learnpolicy.praisonai.{adapter}", rows)


_LEARN = (
    _patch(
        "memory.learn.stores",
        (LIMITS, HOLDS),
        "stores.learn",
        Row("BaseStore.__init__(store_path, user_id, scope, backend, max_entries, retention_days)", "initialise"),
        Row("BaseStore.add(content, metadata, =)", replace="by_backend"),
        Row("BaseStore.get(entry_id, =)", replace="by_backend"),
        Row("BaseStore.search(query, limit, =)", replace="by_backend"),
        Row("BaseStore.list_all(limit, =)", replace="by_backend"),
        Row("BaseStore.update(entry_id, content, metadata, =)", replace="by_backend"),
        Row("BaseStore.delete(entry_id, =)", replace="by_backend"),
        Row("BaseStore.clear(=)", replace="by_backend"),
        Row("BaseStore.prune(save, protect_id, =)", replace="by_backend"),
        Row("BaseStore._load()", replace="by_backend"),
        Row("BaseStore._save(=)", replace="by_backend"),
        Row("BaseStore._default_path(=)", "default_path"),
        Row("BaseStore._is_stale(entry, now)", "or_too_old"),
        Row("BaseStore._archive(entries)"),
        Row("BaseStore._entries", replace="entries"),
        Row("BaseStore._backend"),
        Row("BaseStore._store"),
        Row("BaseStore._was_updated"),
        Row("BaseStore.max_entries", replace="max_entries"),
        Row("BaseStore.retention_days", replace="retention_days"),
        Row("BaseJSONStore(storage_path)", replace="json_store"),
        Row("LearnEntry(id, content, metadata, created_at, updated_at, use_count, last_used)"),
    ),
    _patch("memory.learn.stores", (TIES,), "owning", Row("BaseStore.add(content, metadata)", replace="tag_learnt")),
    _patch(
        "memory.learn.stores",
        (PRIVACY,),
        "stores.learning",
        Row("BaseStore.add(content)", "write"),
        Row("BaseStore.clear()", "write"),
        Row("BaseStore.get(entry_id)", "by_id"),
        Row("BaseStore.update(entry_id)", "by_id"),
        Row("BaseStore.delete(entry_id)", "by_id"),
        Row("BaseStore.search(query, limit)", "search"),
        Row("BaseStore.list_all(limit)", "list_all"),
    ),
    _patch("memory.learn.manager", (LIMITS,), "stores.learn", Row("LearnManager.__call__", replace="callable_manager")),
)

_MEMORY = (
    _patch(
        "memory.file_memory",
        (LIMITS, HOLDS, FLUSH),
        "memories.file_memory",
        Row("FileMemory.__init__(user_id, base_path, config)", "initialise"),
        Row("FileMemory._read_json(filepath, default)", "read_json"),
        Row("FileMemory._write_json(filepath, data)", "write_json"),
        Row("FileMemory._load_all(=)"),
        Row("FileMemory._lock"),
        Row("FileMemory._short_term"),
        Row("FileMemory._long_term"),
        Row("FileMemory._entities"),
        Row("FileMemory._summaries"),
        Row("FileMemory.get_episodic()", "get_episodic"),
        Row("FileMemory.add_long_term()", "add_long_term"),
        Row("FileMemory.clear_all()", "clear_all"),
        Row("FileMemory.cleanup_episodic()", "none_if_held"),
        Row("FileMemory.delete_session()", "false_if_held"),
        Row("FileMemory.delete_checkpoint()", "false_if_held"),
    ),
    _patch(
        "memory.file_memory",
        (PRIVACY,),
        "turns.privacy",
        Row("FileMemory.get_long_term(limit)", "list_visible"),
        Row("FileMemory.get_short_term(limit)", "list_visible"),
        Row("FileMemory.search()", "find_visible"),
        Row("FileMemory.add_entity()", "in_own"),
        Row("FileMemory.get_entity()", "in_own_first"),
        Row("FileMemory.add_summary()", "in_own"),
        Row("FileMemory.save_session()", "in_own"),
        Row("FileMemory.resume_session()", "in_own"),
        Row("FileMemory.list_sessions()", "in_own"),
    ),
    _patch(
        "memory.file_memory",
        (TIES,),
        "owning",
        Row("FileMemory.add_short_term(content, metadata)", replace="tag_file_item"),
        Row("FileMemory.add_long_term(content, metadata)", replace="tag_file_item"),
        Row("FileMemory.add_episodic(content, metadata)", replace="tag_file_item"),
    ),
    _patch("memory.file_memory", (FLUSH,), "turns.wiping", Row("FileMemory.clear_all()", "wipe")),
    _patch(
        "memory.memory",
        (PRIVACY,),
        "turns.privacy",
        Row("Memory.search_long_term()", "find_visible"),
        Row("Memory.search_short_term()", "find_visible"),
    ),
    _patch(
        "memory.memory",
        (TIES,),
        "owning",
        Row("Memory.store_short_term(text, metadata)", replace="tag_row"),
        Row("Memory.store_long_term(text, metadata)", replace="tag_row"),
    ),
    _patch("memory.memory", (FLUSH,), "turns.wiping", Row("Memory.reset_long_term()", "wipe")),
    _patch(
        "memory.adapters.sqlite_adapter",
        (LIMITS, HOLDS),
        "memories.sqlite_memory",
        Row("SqliteMemoryAdapter.store_short_term()", replace="within_age"),
        Row("SqliteMemoryAdapter.store_long_term()", replace="within_age"),
        Row("SqliteMemoryAdapter.search_short_term()", replace="within_age"),
        Row("SqliteMemoryAdapter.search_long_term()", replace="within_age"),
        Row("SqliteMemoryAdapter.reset_short_term()", replace="archiving_if_held", since="1.6.168"),
        Row("SqliteMemoryAdapter.reset_long_term()", replace="archiving_if_held", since="1.6.168"),
        Row("SqliteMemoryAdapter.delete_memory(memory_id, tier)", replace="archiving_if_held", since="1.6.168"),
    ),
    _patch(
        "memory.adapters.sqlite_adapter",
        (TIES,),
        "owning",
        Row("SqliteMemoryAdapter.store_short_term(text, metadata)", replace="tag_adapters_row"),
        Row("SqliteMemoryAdapter.store_long_term(text, metadata)", replace="tag_adapters_row"),
    ),
    _patch("memory.adapters.factories", (FLUSH,), "", Row("MongoDBMemoryAdapter._get_embedding(text)")),
)

_AGENT = (
    _patch("agent.agent", (FLUSH,), "turns.agents", Row("Agent.__init__()", "initialise")),
    _patch(
        "agent.agent",
        (TIES,),
        "sessions.saved",
        Row("Agent._auto_save_session()", "auto_save"),
        Row("Agent._session_store"),
        Row("Agent._session_id"),
        Row("Agent._db"),
    ),
    _patch(
        "agent.agent",
        (TIES, PRIVACY, FLUSH),
        "turns.chat",
        Row("Agent.chat(prompt)", "chat"),
        Row("async Agent.achat(prompt)", "achat"),
        Row("Agent._start_stream(prompt)", "stream"),
        Row("Agent._auto_save_session()", "after_turn"),
        Row("Agent._memory_instance"),
        Row("Agent._memory_config", since="1.6.168"),
    ),
    _patch(
        "agent.agent",
        (FLUSH,),
        "turns.chat",
        Row("Agent._prefetch_memory(prompt)", "prefetch"),
        Row("async Agent._aprefetch_memory(prompt)", "aprefetch"),
        Row("Agent._run_pre_compaction_memory_flush(messages, compactor)", "before_compaction"),
        Row("async Agent._arun_pre_compaction_memory_flush(messages, compactor)", "abefore_compaction"),
        Row("Agent.ephemeral()", "ephemeral"),
        Row("Agent._guardrail_blocked_message()", "refused", since="1.7.10"),
        Row("Agent._in_skill_review"),
        Row("Agent._using_custom_llm"),
        Row("Agent._openai_client"),
    ),
    _patch("agent.agent", (FLUSH,), "turns.delivering", Row("Agent._build_system_prompt()", "system_prompt")),
    _patch(
        "agent.agent",
        (PRIVACY, TIES),
        "turns.privacy",
        Row("Agent.get_memory_context()", "with_own_context"),
        Row("Agent._persist_memory_turn(user_message, assistant_response)", "into_own", since="1.7.10"),
        Row("Agent._process_auto_memory(user_message, assistant_response)", "into_own"),
        Row("Agent._auto_memory_instance"),
    ),
    _patch(
        "agent.agent",
        (PRIVACY, TIES),
        "turns.histories",
        Row("Agent.chat_history", replace="chat_history"),
        Row("Agent._history_lock", replace="history_lock"),
        Row("Agent._Agent__chat_history_state"),
        Row("Agent._auto_save_last_index", replace="saved_so_far"),
        Row("Agent._init_session_store()", "restore_session"),
        Row("Agent._session_store_initialized"),
        Row("Agent._init_db_session()", "restore_from_database"),
        Row("async Agent._ainit_db_session()", "arestore_from_database", since="1.7.12"),
        Row("Agent._async_db_hook()", since="1.7.12"),
        Row("Agent._db"),
        Row("Agent._db_initialized"),
        Row("Agent._restore_db_history(history)", since="1.7.12"),
    ),
    _patch(
        "agent.agent",
        (TIES,),
        "sessions.conversations",
        Row("Agent.__init__()", "report_adapter"),
        Row("Agent._persist_message()", "persist_message"),
        Row("Agent._db"),
    ),
    _patch("session.context", (PRIVACY, TIES), "", Row("get_session_context()")),
    _patch(
        "agents.agents",
        (FLUSH,),
        "turns.teams",
        Row("AgentTeam.start(content)", "start"),
        Row("async AgentTeam.astart(content)", "astart"),
    ),
    _patch(
        "agent.agent",
        (FLUSH,),
        "turns.teams",
        Row("Agent._start_with_planning(prompt)", "start"),
        Row("Agent.run_autonomous(prompt)", "start"),
        Row("async Agent.run_autonomous_async(prompt)", "astart"),
    ),
    _patch("workflows.workflows", (FLUSH,), "turns.teams", Row("AgentFlow.run(input)", "start")),
)

_FLUSH = (
    _patch(
        "compaction.memory_flush",
        (FLUSH,),
        "turns.flush",
        Row("run_pre_compaction_flush_sync(parent_agent, messages_to_flush, config, =)", "flush"),
        Row("async run_pre_compaction_flush(parent_agent, messages_to_flush, config, =)", "aflush"),
        Row("MemoryFlushResult(attempted, completed, reason, messages_considered)"),
    ),
    _patch(
        "llm.llm",
        (FLUSH,),
        "",
        Row("LLM._build_completion_params()"),
        Row("LLM._completion_with_retry()"),
    ),
    _patch(
        "llm.openai_client",
        (FLUSH,),
        "",
        Row("OpenAIClient._use_responses_api(model)"),
        Row("OpenAIClient._build_responses_input(messages, model, temperature, tools)"),
        Row("OpenAIClient._responses_to_chat_completion(response)"),
    ),
    _patch(
        "",
        (FLUSH,),
        "turns.delivering",
        Row("OpenAI.post(path)", "post"),
        Row("async AsyncOpenAI.post(path)", "post"),
        package="openai",
    ),
    _patch(
        "",
        (FLUSH,),
        "turns.delivering",
        Row("completion()", "complete"),
        Row("async acompletion()", "complete"),
        Row("responses()", "complete"),
        Row("async aresponses()", "complete"),
        package="litellm",
    ),
)

_SESSIONS = (
    _patch(
        "session.store",
        (LIMITS, HOLDS, TIES, PRIVACY),
        "sessions.saved",
        Row("DefaultSessionStore.__init__()", "open_store"),
        Row("DefaultSessionStore._modify_session_locked(session_id, mutator)", "modify"),
        Row("DefaultSessionStore.delete_session(session_id)", "delete"),
        Row("SessionMessage.__init__()", "new_message"),
        Row("SessionMessage.from_dict(data)", replace="message_from_dict"),
        Row("SessionData.from_dict(data)", replace="session_from_dict"),
        Row("SessionData.get_chat_history()", "only_visible"),
        Row("SessionData.get_working_history()", "only_visible", since="1.6.168"),
    ),
    _patch(
        "session.store",
        (FLUSH,),
        "turns.loaded",
        Row("DefaultSessionStore.get_chat_history(session_id)", "note_loading"),
        Row("DefaultSessionStore.get_working_history(session_id)", "note_loading", since="1.6.168"),
    ),
    _patch(
        "session.hierarchy",
        (HOLDS, TIES),
        "sessions.saved",
        Row("HierarchicalSessionStore._modify_session_locked(session_id, mutator)", "modify"),
    ),
    _patch(
        "session.sqlite_store",
        (HOLDS, TIES),
        "sessions.saved",
        Row("SqliteSessionStore._modify_session_locked(session_id, mutator)", "modify", since="1.6.168"),
        Row("SqliteSessionStore.delete_session(session_id)", "delete", since="1.6.168"),
    ),
    _patch(
        "session.sqlite_transcript_store",
        (HOLDS, TIES),
        "sessions.saved",
        Row("SqliteTranscriptStore._modify_session_locked(session_id, mutator)", "modify", since="1.6.168"),
        Row("SqliteTranscriptStore.delete_session(session_id)", "delete", since="1.6.168"),
    ),
    _patch(
        "bots._session",
        (TIES,),
        "sessions.bots",
        Row("BotSessionManager._load_history(user_id)", "load_history"),
        Row("BotSessionManager._save_history(user_id, history)", "save_history"),
        Row("BotSessionManager._session_key(user_id)"),
        Row("BotSessionManager._store"),
        Row("BotSessionManager._storage_key(user_id)"),
        Row("BotSessionManager._flushed"),
        Row("BotSessionManager._histories"),
        package="praisonai_bot",
    ),
    _patch(
        "gateway.server",
        (TIES,),
        "sessions.gateway",
        Row("GatewaySession.add_message(message)", "add_message"),
        Row("GatewaySession.from_dict(data)", replace="resume"),
        *(Row(f"GatewaySession.{name}()", "current") for name in ("to_dict", "get_snapshot", "get_oldest_cursor")),
        Row("GatewaySession.get_events_since(cursor)", "current"),
        Row("GatewaySession._messages"),
        Row("GatewaySession._events"),
        package="praisonai_bot",
    ),
)

_SERVERS = (
    _patch(
        "ui.a2a.a2a",
        (FLUSH,),
        "turns.servers",
        Row("async A2A._handle_message_send(request_id, params)", "send_message"),
    ),
    _patch(
        "gateway.server",
        (PRIVACY,),
        "turns.servers",
        Row("async GatewaySession.queue_message(message)", "queue_message"),
        Row("GatewaySession.get_next_message()", "next_message"),
        package="praisonai_bot",
    ),
    _patch(
        "framework_adapters.praisonai_adapter",
        (FLUSH,),
        "turns.servers",
        Row("async PraisonAIAdapter.arun(config, llm_config, topic)", "run_file"),
        package="praisonai",
    ),
)

_RUNS = (
    _patch(
        "runtime.journal",
        (TIES,),
        "owning",
        Row("RunJournal.open_run(run_id)", replace="tag_run", since="1.6.168"),
        Row("RunJournal._db_path", since="1.6.168"),
    ),
    _patch(
        "runtime.tool_output_store",
        (TIES, HOLDS),
        "owning",
        Row("ToolOutputStore.store()", "store_output"),
        Row("ToolOutputStore._cleanup_old_runs()", "unless_held"),
    ),
    _patch(
        "context.artifact_store",
        (TIES, HOLDS),
        "owning",
        Row("FileSystemArtifactStore.store()", "store_artifact"),
        Row("FileSystemArtifactStore.cleanup_old_artifacts()", "unless_held"),
    ),
)

PATCHES = (*_LEARN, *_MEMORY, *_AGENT, *_FLUSH, *_SESSIONS, *_SERVERS, *_RUNS)
