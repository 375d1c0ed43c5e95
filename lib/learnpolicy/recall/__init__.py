"""Put the saved facts that bear on a message into a prompt, from any memory."""

from learnpolicy.fact import Fact
from learnpolicy.recall.recaller import Recaller

__all__ = ["Fact", "Recaller"]
