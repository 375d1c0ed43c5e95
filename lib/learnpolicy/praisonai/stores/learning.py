"""Private learn stores for each named person. Stores of any other scope are the program's affair.

Beside an agent's store in the usual place, a person has a file of their own. A store that the program has put elsewhere
stays one store, in which each entry is tied to its person and shown only to them.
"""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

from learnpolicy import layout, owners
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns import people
from learnpolicy.praisonai.turns.privacy import Audience, reader


def _reader_of(store: Any) -> Audience | None:
    is_private = getattr(store.scope, "value", store.scope) == "private"
    return reader() if is_private and people.is_shared_id(str(store.user_id)) else None


def _own(store: Any, looking: Audience | None) -> Any:
    if not (looking and looking.person.is_named) or looking.person.id == str(store.user_id):
        return None
    path = Path(store.store_path)
    if store._backend is not None or [each.name for each in path.parents][1:3] != ["private", "learn"]:
        return None
    own = copy.copy(store)
    own.user_id = looking.person.id
    own.store_path = str(layout.store_directory(path.parents[3], "private", own.user_id) / path.name)
    return own


def _call(stock: Stock, store: Any, own: Any, /, *arguments: Any, **keywords: Any) -> Any:
    result = stock(own, *arguments, **keywords)
    store._was_updated = own._was_updated
    return result


def write(stock: Stock, store: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return _call(stock, store, _own(store, _reader_of(store)) or store, *arguments, **keywords)


def by_id(stock: Stock, store: Any, /, entry_id: str, *arguments: Any, **keywords: Any) -> Any:
    if not (looking := _reader_of(store)):
        return stock(store, entry_id, *arguments, **keywords)
    own = _own(store, looking)
    if own and looking.person.private and (found := _call(stock, store, own, entry_id, *arguments, **keywords)):
        return found
    entry = store._entries.get(entry_id)
    return stock(store, "" if entry and _is_others(entry, store, looking) else entry_id, *arguments, **keywords)


def _is_others(entry: Any, store: Any, looking: Audience) -> bool:
    owner = owners.key_in(entry.metadata)
    return not looking.may_see(owner) and owner != layout.user_key(str(store.user_id))


def search(stock: Stock, store: Any, /, query: str, limit: int = 10, *arguments: Any, **keywords: Any) -> Any:
    return _visible(lambda each: stock(each, query, limit, *arguments, **keywords), store, limit, query.lower())


def list_all(stock: Stock, store: Any, /, limit: int = 100, *arguments: Any, **keywords: Any) -> Any:
    return _visible(lambda each: stock(each, limit, *arguments, **keywords), store, limit, "")


def _visible(read: Stock, store: Any, limit: int, query: str) -> Any:
    """The person's own entries, and then those in the agent's store that are nobody else's."""
    found = read(store)
    if not (looking := _reader_of(store)):
        return found
    if any(_is_others(entry, store, looking) for entry in found):
        entries = [each for each in store._entries.values() if not _is_others(each, store, looking)]
        found = [each for each in entries if query in each.content.lower()]
        found.sort(key=lambda entry: str(entry.updated_at), reverse=True)
    own = _own(store, looking) if looking.person.private else None
    return [*(read(own) if own else ()), *found][:limit]
