"""Who is speaking. A turn has a person only on evidence."""

from __future__ import annotations

import re
from collections.abc import Container
from typing import NamedTuple

from learnpolicy import owners
from learnpolicy.policy import IdentitySource
from learnpolicy.turns import scope, serving

MAX_ID_CHARACTERS = 1024

_NOT_TEXT = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


class Person(NamedTuple):
    id: str = ""
    """As `learnpolicy erase --user` takes it. Empty for nobody."""
    is_named: bool = False
    """The program or the request has named them. Otherwise they are the memory's own user."""
    private: bool = True
    """Nobody else reads this chat."""
    chat: str = ""
    label: str = ""
    """What a bot puts before their words in a group's history."""


NOBODY = Person()


def in_request(identity: IdentitySource, shared_ids: Container[str]) -> Person:
    """The person whom the open request names. An id that could not be erased, or is no one person's, names nobody."""
    request = scope.request()
    named = request.named(identity) if request and identity.is_in_request else ""
    if not named.strip() or len(named) > MAX_ID_CHARACTERS or _NOT_TEXT.search(named):
        return NOBODY
    return NOBODY if owners.is_anonymous(named) or named in shared_ids else Person(named, is_named=True)


def of_memory(identity: IdentitySource, user_id: str, *, is_shared: bool) -> Person:
    """The memory's user, where that is known to be one person. `is_shared`: the agent was seen to serve several."""
    if identity.is_set:
        return Person(user_id) if identity.memory_user_id and not owners.is_anonymous(user_id) else NOBODY
    return NOBODY if is_shared or serving.serves_requests() else Person(user_id)
