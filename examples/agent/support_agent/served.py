"""One Agent for everybody, behind PraisonAI's own server: POST {"query": "..."} to /chat. It knows of no users."""

import os
import threading

from praisonaiagents import Agent, MemoryConfig

agent = Agent(
    name="support",
    instructions="You are a support agent. Answer in one sentence.",
    llm="gpt-4o-mini",
    memory=MemoryConfig(user_id="support"),
    output="silent",
)
agent.launch(path="/chat", host=os.environ.get("HOST", "0.0.0.0"), port=int(os.environ.get("PORT", "8080")))
threading.Event().wait()
