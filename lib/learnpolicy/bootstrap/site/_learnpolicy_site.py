"""The way in when OpenTelemetry's sitecustomize comes first: it runs no other, but it calls this entry point."""

import os
import runpy


def load() -> None:
    runpy.run_path(os.path.join(os.path.dirname(__file__), "sitecustomize.py"), run_name="learnpolicy_site")
