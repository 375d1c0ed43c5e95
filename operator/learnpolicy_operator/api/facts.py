"""What `facts` and `forget` work on. It has a person's words, so it never goes into a task, a result or a receipt."""

from typing import Annotated, Literal

from pydantic import Field

from learnpolicy_operator.api.base import Model

LATEST = 2**37 - 1
"""In seconds since the epoch, within what a datetime can hold."""

Kind = Literal["waiting", "verbatim", "fact"]
"""In the order in which they are evicted. A fact goes last, so that after a kill it can be forgotten again."""


class Remembered(Model):
    """A fact, a verbatim copy of a turn, or a message that waits to be flushed."""

    kind: Kind
    id: str
    """As a restore takes it. Two stores may use the same one."""
    text: str
    said_at: Annotated[float, Field(ge=0, le=LATEST)]
    """0 if it is not known."""
    place: str
    key: str
    """A digest of its place, id and text. An eviction is given these, so that it takes only what was shown."""
    turn: str = ""
    """A digest of the user's message that it belongs to. A fact has none or several, with spaces between them."""
    cues: str = ""
    begun_by: str = ""
    """For a waiting message, the id of the first message of its turn."""
