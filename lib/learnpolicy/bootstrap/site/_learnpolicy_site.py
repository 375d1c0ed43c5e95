"""Loads the library when OpenTelemetry's sitecustomize hides ours. OpenTelemetry calls this entry point."""

import os
import runpy


def load() -> None:
    runpy.run_path(os.path.join(os.path.dirname(__file__), "sitecustomize.py"), run_name="learnpolicy_site")
