"""Load the library into a Python program that does not mention it: put SITE_DIRECTORY first on its PYTHONPATH."""

import os

__all__ = ["SITE_DIRECTORY"]

SITE_DIRECTORY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")
