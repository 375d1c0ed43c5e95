"""The learnpolicy operator: its API, webhook, controller, Job and command line."""
