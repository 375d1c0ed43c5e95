"""What agents leave as they work: durable runs, tool outputs and bots' queues."""
