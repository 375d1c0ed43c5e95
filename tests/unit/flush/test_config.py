import pytest

from learnpolicy.flush import FlushConfig
from learnpolicy.flush.config import _parse, resolve
from tests.support.flushing import conversation

SWITCH = "PRAISONAI_PRE_COMPACTION_FLUSH"
TEAM = {"": "off", "_TIMEOUT": "0.001", "_MIN_TURNS": "9999", "_MAX_TOKENS": "1", "_LLM": "team"}
CLUSTER = {"enabled": True, "timeoutSeconds": 30, "minTurnsToFlush": 1, "maxFlushTokens": 500, "llm": "cluster"}


@pytest.fixture
def set_variables(monkeypatch):
    _parse.cache_clear()
    return lambda values: [monkeypatch.setenv(SWITCH + suffix, value) for suffix, value in values.items()]


@pytest.fixture
def inject(set_variables, monkeypatch, tmp_path):
    """As the webhook does: our values in the variables, and the container's own in files."""

    def inject(ours, originals):
        set_variables(ours)
        monkeypatch.setenv("LEARNPOLICY_INJECTED", ",".join(SWITCH + suffix for suffix in ours))
        monkeypatch.setenv("LEARNPOLICY_ORIGINAL_ENV", str(tmp_path))
        for suffix, value in originals.items():
            (tmp_path / f"{SWITCH}{suffix}").write_text(value)

    return inject


def test_the_defaults_are_praisonais():
    assert FlushConfig() == FlushConfig(True, 20.0, 2, 8000, None)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("timeout_seconds", value) for value in (0, -1, float("nan"), float("inf"), "20", None, True)),
        *((option, value) for option in ("min_turns_to_flush", "max_flush_tokens") for value in (0, 1.5, "2", True)),
        ("enabled", "false"),
        ("llm", " "),
    ],
)
def test_a_bad_option_is_refused_by_name(option, value):
    with pytest.raises(ValueError, match=option):
        FlushConfig(**{option: value})


@pytest.mark.parametrize("text", ["1", "true", "YES", " on\r\n", "0", "False", "no", "off"])
def test_the_switch_overrides_the_code_either_way(set_variables, text):
    wanted = text.strip().lower() in ("1", "true", "yes", "on")
    set_variables({"": text})
    assert resolve(FlushConfig(enabled=not wanted)).enabled is wanted


def test_each_variable_overrides_the_code(set_variables):
    set_variables(TEAM)
    assert resolve(FlushConfig(llm="code")) == FlushConfig(False, 0.001, 9999, 1, "team")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("", "maybe"),
        ("_MIN_TURNS", "0"),
        ("_MAX_TOKENS", "8,000"),
        *(("_TIMEOUT", t) for t in ("0", "nan", "inf", "5s")),
    ],
)
def test_an_invalid_variable_is_ignored_and_logged_once(set_variables, caplog, suffix, text):
    code = FlushConfig(True, 5, 3, 100)
    set_variables({suffix: text})
    assert resolve(code) == resolve(code) == code
    assert caplog.text.count(f"Ignoring {SWITCH}{suffix}='{text}'") == 1


def test_a_team_cannot_loosen_the_policy_through_variables_or_code(set_policy, set_variables, flusher):
    set_policy(flush=CLUSTER)
    set_variables(TEAM)
    code = FlushConfig(False, 0.001, 9999, 1, "code")
    assert resolve(code) == FlushConfig(True, 30, 1, 500, "cluster")
    assert flusher.flush(conversation("My a is 1."), code).facts_stored == 1


def test_nor_through_the_variables_that_injection_replaced(set_policy, inject):
    set_policy(flush=CLUSTER)
    inject(dict.fromkeys(TEAM, "1"), TEAM)
    assert resolve(FlushConfig()) == FlushConfig(True, 30, 1, 500, "cluster")


def test_a_policy_that_forbids_the_flush_wins_too(set_policy, set_variables):
    set_policy(flush={"enabled": False})
    set_variables({"": "true"})
    assert not resolve(FlushConfig()).enabled


def test_a_setting_that_the_policy_leaves_out_is_the_teams(set_policy, set_variables):
    set_policy(flush={"timeoutSeconds": 30})
    set_variables({"_MIN_TURNS": "4"})
    assert resolve(FlushConfig(enabled=False, llm="code")) == FlushConfig(True, 30, 4, 8000, "code")


def test_the_injected_copy_counts_only_until_the_file_has_been_read(set_policy, inject):
    code = FlushConfig(enabled=False)
    inject({"": "true", "_TIMEOUT": "30", "_LLM": "cluster"}, {"_TIMEOUT": "5"})
    assert resolve(code) == FlushConfig(True, 30, llm="cluster")
    set_policy()
    assert resolve(code) == FlushConfig(False, 5)
