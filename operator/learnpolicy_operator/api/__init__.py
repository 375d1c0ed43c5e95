"""The resources of learnpolicy.dev, and the messages between the controller and its Jobs."""
