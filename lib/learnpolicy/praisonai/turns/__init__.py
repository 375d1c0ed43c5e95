"""An agent's turns: who is speaking, what they are shown, and what joins their backlog."""
