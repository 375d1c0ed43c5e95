"""Ask the model through the agent's own client, so that a transcript goes only to the endpoint that the agent uses.

Nothing is retried here: messages that fail go into the next one.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import importlib
import os
from typing import Any

from learnpolicy.flush import ModelRequest
from learnpolicy.flush.exchange import Habits
from learnpolicy.flush.result import FlushError

MIN_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS = 2048, 8192

# The agent's parameters that a flush leaves out. They shape its answers, add tools or fall back to another provider.
_AGENTS_OWN = (
    *("response_format", "stop", "max_tokens", "max_completion_tokens", "logit_bias", "n", "stream", "stream_options"),
    *("reasoning_effort", "reasoning", "thinking"),
    *("tools", "tool_choice", "web_search_options", "fallbacks", "context_window_fallback_dict"),
)
# Some providers refuse the next step unless their reasoning is handed back.
_KEPT = ("content", "tool_calls", "function_call", "refusal", "reasoning_content", "thinking_blocks")


class AgentsModel:
    """An agent's client and model, as they are now. It does not keep the agent alive, and works once that is closed."""

    def __init__(self, agent: Any) -> None:
        if not (hasattr(agent, "_using_custom_llm") or hasattr(agent, "_openai_client")):
            # PraisonAI's own flush accepts any object with an `llm`, so build an Agent for that model.
            agent = importlib.import_module("praisonaiagents").Agent(instructions="Flush.", llm=agent.llm)
        if getattr(agent, "_using_custom_llm", False):
            llm = copy.copy(agent.llm_instance)
            vars(llm).pop("_agent_history_append", None)
            self._complete = functools.partial(_through_litellm, llm)
            model, client = getattr(llm, "model", ""), llm
        else:
            model, client = agent.llm, agent._openai_client
            self._complete = functools.partial(_through_openai, client, model)
        endpoint = str(getattr(client, "base_url", "") or os.environ.get("OPENAI_BASE_URL"))
        self.habits = _habits_of(str(model), endpoint)
        self._settings = (endpoint, str(getattr(client, "api_key", "")))
        self.key = (type(client), str(model), hash(self._settings))
        """Equal for two agents whose requests go to the same place, on the same account."""

    @property
    def account(self) -> str:
        """The endpoint and the key, as far as the program has chosen them and the environment has not."""
        usual = {"None", "", *os.environ.values()}
        return "\0".join(each for each in self._settings if each not in usual)

    def __call__(self, request: ModelRequest) -> dict[str, Any]:
        return _message(self._complete(request))


@functools.lru_cache(maxsize=64)
def _habits_of(model: str, endpoint: str) -> Habits:
    return Habits()


def _through_openai(wrapper: Any, own_model: str, request: ModelRequest) -> Any:
    model = request.llm.removeprefix("openai/") if request.llm else own_model
    client = wrapper.sync_client
    if client.is_closed():
        client = type(client)(api_key=client.api_key, base_url=client.base_url)
    client = client.with_options(timeout=request.timeout, max_retries=0)
    if wrapper._use_responses_api(model):
        parameters = wrapper._build_responses_input(request.messages, model, None, request.tools)
        if request.response_format:
            parameters["text"] = {"format": {"type": "json_schema", **request.response_format["json_schema"]}}
        response = client.responses.create(**{**parameters, "store": False})  # Or the provider keeps the transcript.
        completion = wrapper._responses_to_chat_completion(response)
        if response.status == "incomplete":  # Older releases of PraisonAI do not pass this on.
            filtered = getattr(response.incomplete_details, "reason", None) == "content_filter"
            completion.choices[0].finish_reason = "content_filter" if filtered else "length"
        return completion
    return client.chat.completions.create(model=model, **_chat_parameters(request))


def _chat_parameters(request: ModelRequest) -> dict[str, Any]:
    """Servers refuse an empty list of tools, and some a null format."""
    parameters = {"messages": request.messages, "tools": request.tools, "response_format": request.response_format}
    return {name: value for name, value in parameters.items() if value}


def is_programs_own(agent: Any) -> bool:
    """Whether the agent's model is an object of a class that the program has written."""
    return bool(getattr(agent, "_using_custom_llm", False)) and not _is_stock(agent.llm_instance)


def _is_stock(llm: Any) -> bool:
    methods = (
        getattr(llm, name, None) for name in ("get_response", "_completion_with_retry", "_build_completion_params")
    )
    return all(getattr(method, "__module__", "").startswith("praisonaiagents.llm.") for method in methods)


def _through_litellm(llm: Any, request: ModelRequest) -> Any:
    if not _is_stock(llm):
        # A custom class may not call the provider that its model's name suggests. Calling that provider could send the
        # transcript somewhere new.
        raise FlushError(f"the agent's model is a {type(llm).__name__}, whose endpoint the flush cannot tell")
    litellm = importlib.import_module("litellm")
    agents = llm._build_completion_params()
    parameters = {key: value for key, value in agents.items() if key not in _AGENTS_OWN}
    if request.llm:
        # litellm picks the provider by the name, so the name is put under the agent's provider.
        endpoint = parameters.get("base_url") or parameters.get("api_base")
        provider = (
            parameters.get("custom_llm_provider") or litellm.get_llm_provider(parameters["model"], api_base=endpoint)[1]
        )
        parameters.update(model=f"{provider}/{request.llm.removeprefix(f'{provider}/')}", drop_params=True)
    parameters.update(_output_limit(litellm, parameters["model"], agents))
    if not request.tools:
        parameters.pop("parallel_tool_calls", None)  # OpenAI refuses it in a request with no tools.
    parameters.update(_chat_parameters(request), timeout=request.timeout)
    return litellm.completion(**{**parameters, "num_retries": 0, "max_retries": 0})


def _output_limit(litellm: Any, model: str, agents: dict[str, Any]) -> dict[str, int]:
    """With no limit, litellm or a gateway may reckon with the most there is, and refuse that as too dear.

    Servers differ in the limit's name and range. So one is sent if litellm knows the model's, or the agent sends one.
    """
    with contextlib.suppress(Exception):  # A model that it does not know.
        known = litellm.get_model_info(model)
        if known["litellm_provider"] != "openai" and known["max_output_tokens"] > MAX_OUTPUT_TOKENS:
            return {"max_tokens": MAX_OUTPUT_TOKENS}
    names = filter(agents.get, ("max_tokens", "max_completion_tokens"))
    return {name: min(max(int(agents[name]), MIN_OUTPUT_TOKENS), MAX_OUTPUT_TOKENS) for name in names}


def _message(completion: Any) -> dict[str, Any]:
    try:
        choice = completion.choices[0]
        message = choice.message
        fields = (
            dataclasses.asdict(message)
            if dataclasses.is_dataclass(type(message))
            else message.model_dump(exclude_none=True)
        )
    except (AttributeError, IndexError, TypeError):
        raise FlushError("the server's reply is not a chat completion") from None
    kept = {name: fields[name] for name in _KEPT if fields.get(name)}
    usage = {
        name: getattr(getattr(completion, "usage", None), name, 0) for name in ("prompt_tokens", "completion_tokens")
    }
    return {"role": "assistant", **kept, "finish_reason": choice.finish_reason, "usage": usage}
