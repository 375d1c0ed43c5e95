"""Save facts from messages that are about to be compacted, with any model and any memory."""

from learnpolicy.flush.config import FlushConfig
from learnpolicy.flush.exchange import ModelRequest
from learnpolicy.flush.flusher import Flusher
from learnpolicy.flush.guard import CommitGuard
from learnpolicy.flush.result import FlushResult, subscribe
from learnpolicy.flush.saving import Memory

__all__ = ["CommitGuard", "FlushConfig", "FlushResult", "Flusher", "Memory", "ModelRequest", "subscribe"]
