"""The HTML pages that answer a person's request: their data, and the confirmation of an erasure."""
