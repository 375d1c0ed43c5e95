"""The settings that a prune ran under, noted on its Job.

A namespace's admin may read neither cluster policies nor locations, so the command line takes the settings from here.
Tenants can edit the note, so the controller never reads one.
"""

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.status import Setting


class SettingsNote(Model):
    settings: dict[str, Setting]
    """Those that a policy has set, by dotted path."""
    out_of_reach: list[str] = []
    """The first of the workload's locations that no Job of its own visits."""
