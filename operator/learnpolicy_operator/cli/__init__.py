"""The `learnpolicy` command, which is also a kubectl plugin."""
