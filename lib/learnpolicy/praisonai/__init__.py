"""Attach the library to PraisonAI, as each of PraisonAI's modules is imported. Nothing else knows of PraisonAI."""

from __future__ import annotations

import importlib
from typing import get_args

import learnpolicy
from learnpolicy import patching, policy, report, web
from learnpolicy.praisonai import patches

__all__ = ["attach"]


def attach() -> None:
    """Attach to PraisonAI, now or when it is imported. Call it before making an Agent; a second call does nothing."""
    watcher.start()


def _start_report() -> None:
    report.note_version(patches.PACKAGE, patching.version_of(patches.PACKAGE))
    report.note_version("learnpolicy", learnpolicy.__version__)
    for guarantee in get_args(patching.Guarantee):
        report.note_hook(guarantee, report.WAITING)
    report.start()
    # Now, because a program may import Agent only later and in another thread, which cannot watch for a signal.
    if policy.current().flush_on_exit:
        importlib.import_module("learnpolicy.turns.stopping").arm()


watcher = patching.Watcher([*web.PATCHES, *patches.PATCHES], {patches.PACKAGE: _start_report})
