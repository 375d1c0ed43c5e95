"""One page on how an erasure ended, for its ticket. The ticket outlasts the data, so the page holds no id."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from learnpolicy.layout import user_key
from learnpolicy_operator.api.request import id_fields
from learnpolicy_operator.api.result import Result, nothing_matched
from learnpolicy_operator.archive.receipts import without
from learnpolicy_operator.cli.pages.rendering import rendered
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import CommandError, UsageError
from learnpolicy_operator.verdicts import may_come_back

State = Literal["Completed", "Partial", "Held", "NothingFound", "Unfinished", "DryRun"]


@dataclass(frozen=True)
class Ticket:
    """What --user, --reference and --confirmation said."""

    users: list[str]
    reference: str | None
    file: Path | None

    def __post_init__(self) -> None:
        """An erasure cannot be repeated to get its page, so the file is checked first."""
        if (file := self.file) is None:
            return
        if file.is_dir() or not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
            raise UsageError(f"--confirmation: {file} cannot be written; nothing was changed")

    def confirm_run(self, name: str, places: str, result: Result) -> None:
        """For an erasure with no cluster."""
        states: dict[State, object] = {
            "Unfinished": result.problems,
            "Held": result.held,
            "NothingFound": result.not_found,
            "DryRun": result.dry_run,
            "Partial": result.out_of_reach,
            "Completed": True,
        }
        state = next(state for state, applies in states.items() if applies)
        did = f"Erased {output.entries(0 if result.dry_run else result.erased)}"
        did += nothing_matched(None if result.not_found else result.unmatched)
        did += f". {risk}" if (risk := may_come_back([result])) else ""
        left = [*(problem.message for problem in result.problems), *result.out_of_reach]
        self._write(state, "" if result.dry_run else name, places, did, left, goes_on=False)

    def confirm_request(self, request: dict[str, Any], places: str, ready: dict[str, Any], left: list[str]) -> None:
        """For a LearnErasure or a ClusterLearnErasure, as it stands."""
        status = request["status"]
        states: dict[State, object] = {
            "NothingFound": ready["reason"] == "NothingFound",
            "Completed": status["phase"] == "Completed",
            "Partial": status["phase"] == "Partial",
            "Held": ready["reason"] == "LegalHold" or status.get("workloads", {}).get("held"),
            "Unfinished": True,
        }
        state = next(state for state, applies in states.items() if applies)
        name, goes_on = f"{request['kind']} {request['metadata']['name']}", "completionTime" not in status
        did = ready["message"].partition("; out of reach: ")[0] if status.get("outOfReach") else ready["message"]
        did += f". Erased so far: {output.entries(status['entries'])}" if goes_on and status.get("entries") else ""
        self._write(state, name, places, did, [*status.get("outOfReach", ()), *left], goes_on=goes_on)

    def _write(self, state: State, name: str, places: str, did: str, left: list[str], *, goes_on: bool) -> None:
        if self.file is None:
            return
        name, places, did, *left = (without(self.users, text, whole_words=True) for text in (name, places, did, *left))
        page = rendered(
            "pages/confirmation.html",
            state=state,
            name=name,
            places=places,
            did=did,
            left=left,
            goes_on=goes_on,
            keys={field: user_key(user) for field, user in id_fields(self.users).items()},
            reference=self.reference and without(self.users, self.reference),
            now=datetime.now(UTC),
        )
        try:
            self.file.write_bytes(b"".join(page))
        except OSError as error:
            raise CommandError(f"the result above stands, but {self.file} was not written: {error.strerror}") from None
        output.note(f"Wrote {self.file}")
