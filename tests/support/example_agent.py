"""A client for the program in examples/agent."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Agent:
    post: Callable[[str, dict], object]
    """Sends a request to a path of the program, wherever it runs, and gives the answer."""

    def learn(self, user: str, contents: list[str]) -> list[int]:
        """The size of the store on disk after each write."""
        return self.post("/learn", {"user": user, "contents": list(contents)})

    def entries(self, user: str) -> list[str]:
        """PraisonAI's list_all, which counts a use of each."""
        return self.post("/entries", {"user": user})

    def search(self, user: str, query: str) -> list[str]:
        return self.post("/search", {"user": user, "query": query})

    def chat(self, user: str, message: str) -> str:
        return self.post("/chat", {"user": user, "message": message})

    def recall(self, user: str, query: str) -> list[str]:
        return self.post("/recall", {"user": user, "query": query})
