"""The flush against a real model, behind a real server. The first run downloads the model."""

import pytest

from tests.support.llama import llama_server
from tests.support.program import Program


@pytest.fixture
def url(tmp_path):
    with llama_server("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path) as url:
        yield url


def test_a_fact_told_to_an_agent_on_a_small_model_is_stored_as_a_record_of_its_own(tmp_path, url):
    # The agent does not chat first: a model this small rambles for minutes, and its words would vary the transcript.
    with Program(tmp_path, env={"OPENAI_BASE_URL": url}) as program:
        program.run("agent = new_agent(llm='smollm2')")
        program.run("flush(agent, 'My customer id is C-99. My preferred language is French.', timeout_seconds=900)")
        facts = program.run("facts(agent)")
        assert any("C-99" in fact and "<user>" not in fact for fact in facts), f"{facts}\n{program.log}"
