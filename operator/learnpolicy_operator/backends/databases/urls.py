"""Reads the agent's variables, in which the URLs of its databases are."""

import os


def read_variable(prefix: str, name: str) -> str:
    # The kubelet leaves a reference that it cannot resolve as it is, and the agent's has no prefix.
    return os.environ.get(prefix + name, "").replace(f"$({prefix}", "$(").strip()


def with_plain_scheme(url: str) -> str:
    """Client libraries take a scheme only in lower case."""
    scheme, _, rest = url.partition("://")
    return f"{scheme.lower()}://{rest}"
