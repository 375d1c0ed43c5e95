import pytest

from hack.paths import ROOT
from learnpolicy_operator.cli.local.policy_file import load
from learnpolicy_operator.cli.terminal.errors import UsageError

HEAD = "apiVersion: learnpolicy.dev/v1alpha1\nkind: LearnPolicy\nmetadata: {name: support}\nspec:\n"
CLEAN = f"{HEAD}  maxEntries: 5\n  prune:\n    schedule: '@daily'\n"
SAVED_AS = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "comments": CLEAN.replace("\n", "  # caf\u00e9\n").encode(),
    "documents": f"---\n# nothing\n---\napiVersion: apps/v1\nkind: Deployment\n---\n{CLEAN}---\n".encode(),
    "PraisonAI's spelling": CLEAN.replace("maxEntries", "max_entries").encode(),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, content):
    (tmp_path / "policy.yaml").write_bytes(content)
    (resource,) = load(tmp_path / "policy.yaml")
    assert resource.spec.wire() == {"maxEntries": 5, "prune": {"schedule": "@daily"}}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("  maxEntires: 5", "spec.maxEntires: unknown field; did you mean maxEntries?"),
        ("  flush: {timeout_seconds: 5}", "did you mean timeoutSeconds?"),
        ("  schedule: '@daily'", "did you mean spec.prune.schedule?"),
        ("  maxEntries: 5\n  maxEntries: 6", "line 6: spec.maxEntries is repeated"),
        ("  maxEntries: 5\n  max_entries: 5", "not both"),
        ("  maxEntries: -1", "spec.maxEntries: must be greater than or equal to 0"),
        ("  maxEntries: '5'", "spec.maxEntries: must be a valid integer"),
        ("  flush: {timeoutSeconds: .inf}", "spec.flush.timeoutSeconds"),
        ("  flush: {maxFacts: -1}", "spec.flush.maxFacts: must be greater than or equal to 0"),
        ("  recall: {maxTokens: 0}", "spec.recall.maxTokens: must be greater than or equal to 1"),
        ("  flush: {idleSeconds: 0}", "spec.flush.idleSeconds: must be greater than 0"),
        ("  identity: {}", "exactly one of"),
        ("  identity: {memoryUserId: false}", "exactly one of"),
        ("  identity: {header: X-User, jsonField: user}", "exactly one of"),
        ("  identity: {header: 'X-User: a'}", "spec.identity.header"),
        ("  identity: {header: " + "x" * 129 + "}", "spec.identity.header"),
        ("  identity: {jsonField: user..id}", "spec.identity.jsonField"),
        ("  onExit: true", "did you mean spec.flush.onExit?"),
        ("  prune: {schedule: daily}", "write five fields"),
        ("  prune: {timeZone: CEST}", "IANA"),
        ("\tmaxEntries: 5", "line 5"),
        ("  maxEntries:\xa05\n  retentionDays: 1", "line 5 has a no-break space"),
        ("  a: " + "[" * 5000, "nested"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_field(tmp_path, spec, message):
    (tmp_path / "policy.yaml").write_text(HEAD + spec)
    with pytest.raises(UsageError, match=r"policy\.yaml") as raised:
        load(tmp_path / "policy.yaml")
    assert message in str(raised.value)


def test_the_examples_and_the_manuals_policies_are_valid(tmp_path):
    pages = [path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    blocks = [block.split("```")[0] for page in pages for block in page.split("```yaml\n")[1:]]
    texts = [
        text for text in blocks + [p.read_text() for p in ROOT.glob("examples/*.yaml")] if "learnpolicy.dev/v1" in text
    ]
    assert len(texts) >= 5
    for text in texts:
        (tmp_path / "policy.yaml").write_text(text)
        assert load(tmp_path / "policy.yaml")
