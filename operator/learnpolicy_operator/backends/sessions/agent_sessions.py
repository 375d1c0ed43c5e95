"""Sessions that PraisonAI names after the agent, and that everyone who talks to the agent shares.

Such a session records only its latest user. A message with no owner's tag counts as that user's only if the data
directory shows no sign of anybody else.
"""

from functools import cached_property
from pathlib import Path

from learnpolicy import owners
from learnpolicy.layout import listing
from learnpolicy.memory.files import directory_names
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.user_ids import lossy_name, users_in


class AgentSessions:
    def __init__(self, at: DataDirectory) -> None:
        self._at = at
        self._shared: set[str] = set()

    @cached_property
    def _people(self) -> set[str]:
        """The ids that have memory here, as the names of files spell them."""
        data = self._at.path
        scopes = [Path(entry.path) for entry in listing(data / "learn") if entry.is_dir()]
        names = {
            entry.name for directory in (data / "memory", *scopes) for entry in listing(directory) if entry.is_dir()
        }
        names |= set(users_in(entry.name for entry in listing(data)))
        return {name for name in names if not owners.is_anonymous(name)}

    @property
    def has_several_people(self) -> bool:
        return len(set(map(lossy_name, self._people))) > 1

    def may_hold_others(self, session_id: str, user: str) -> bool:
        if not owners.is_agents_session(session_id):
            return False
        if self._at.is_shared(_index_name(session_id)):
            return True
        if others := self._people - {user, lossy_name(user), *directory_names(user)}:
            self._shared.add(session_id)
        return bool(others)

    def remember(self) -> None:
        """Record which sessions are shared.

        An erasure calls this, because it may remove the only sign of the other user.
        """
        for name in map(_index_name, self._shared):
            owners.Index(self._at.path, owners.SHARED).tie(name, name)


def _index_name(session_id: str) -> str:
    return f"sessions/{session_id}"
