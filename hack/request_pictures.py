"""Opens an export and confirmations in Chromium, and fails if one overflows or a confirmation fills two sheets.

    python -m hack.request_pictures

PraisonAI writes the data. The pages and their pictures go to `.state/report/`.
"""

import re
import sys
import tempfile
from pathlib import Path

from hack.report_pictures import OUTPUT, WIDTHS, chromium, measure
from tests.support.command import learnpolicy

POLICY = "apiVersion: learnpolicy.dev/v1alpha1\nkind: LearnPolicy\nmetadata: {name: support}\nspec: {legalHold: %s}\n"
AGENT = """
from praisonaiagents.memory.file_memory import FileMemory
from praisonaiagents.memory.learn.stores import DecisionStore, PersonaStore
memory = FileMemory(user_id="alice")
for said, reply in (
    ("I am allergic to peanuts.\\nPlease remember that.", "Noted. I will leave out dishes with peanuts."),
    ("Why does <script>alert(1)</script> show in my <b>invoice</b>?", "That is a fault of ours. " * 9),
    ("مرحبا، أين طلبي؟ 👋", "https://example.com/orders/" + "x" * 200),
):
    memory.add_short_term(f"User: {said}\\nAssistant: {reply}")
    memory.add_long_term(f"User: {said}\\nAssistant: {reply}")
memory.add_long_term("The user is allergic to peanuts")
memory.add_entity("Rex", "pet", {"breed": "collie"})
memory.add_episodic("Asked about a late order")
memory.save_session("before-lunch")
PersonaStore(user_id="alice").add_preference("Prefers short answers", "style")
DecisionStore(user_id="alice").add_decision("Refund the order", "It came late", "accepted")
PersonaStore(user_id="bob").add_preference("Prefers tea")
"""


def write_pages(home: Path) -> list[Path]:
    (policy := home / "policy.yaml").write_text(POLICY % "false")
    local, pages = ("--policy", policy, "--data", home / "data"), [OUTPUT / "export.html"]
    learnpolicy("run", *local, "--", sys.executable, "-c", AGENT, cwd=home, check=True)

    def erase(name: str, *users: str) -> None:
        pages.append(OUTPUT / f"{name}.html")
        ids = (f"--user={user}" for user in users)
        learnpolicy("erase", *local, *ids, "--yes", "--reference=DSR-4711", "--confirmation", pages[-1])

    erase("completed", "bob", "telegram:4711")
    erase("nothing", "carol")
    (home / "data/notes.txt").write_text("Call Alice")
    pages[0].write_text(learnpolicy("export", *local, "--user=alice", "--format=html", "--reference=DSR-4711").stdout)
    erase("partial", "alice")
    policy.write_text(POLICY % "true")
    erase("held", "alice")
    return pages


def main() -> None:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        export, *confirmations = write_pages(Path(home))
    faults = 0
    for file, width in (*((export, width) for width in WIDTHS), *((each, WIDTHS[0]) for each in confirmations)):
        found, picture = measure(file.read_text(), width), OUTPUT / f"{file.stem}-{width}.png"
        chromium(file, width, found["height"] + 100, f"--screenshot={picture}")
        print(f"{found}, {picture}")
        faults += found["overflowing"]
    for file in confirmations:
        chromium(file, WIDTHS[0], 900, f"--print-to-pdf={(printed := file.with_suffix('.pdf'))}")
        faults += len(re.findall(rb"/Type /Page\b", printed.read_bytes())) != 1
    sys.exit(f"error: {faults} elements overflow, or confirmations are not one sheet" if faults else 0)


if __name__ == "__main__":
    main()
