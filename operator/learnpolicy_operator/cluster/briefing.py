"""What the controller knew of a workload when it started a Job, noted on that Job.

A namespace's admin may read neither cluster policies nor the ledger, and the command line needs both to find a
workload's data. A briefing holds only what concerns that workload. Tenants can edit it, so the controller never reads
one, and the command line believes it only for the namespace that it is in.
"""

from typing import Self

from learnpolicy_operator.api.base import GROUP, Model
from learnpolicy_operator.api.status import Setting
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.past import NamespacePast
from learnpolicy_operator.cluster.world import Subject, World

BRIEFING_ANNOTATION = f"{GROUP}/briefing"


class Briefing(Model):
    installation: Installation
    settings: dict[str, Setting]
    """Those that a policy has set, by dotted path."""
    past: NamespacePast

    @classmethod
    def on(cls, world: World, subject: Subject) -> Self:
        ours, effective = world.installation, subject.effective
        past = world.ledger.past.root.get(subject.key.namespace) or NamespacePast()
        used = {slug: each for slug, each in past.workloads.items() if slug == subject.key.slug}
        destinations = {name: past.destinations[name] for each in used.values() for name in each.buckets}
        return cls(
            installation=ours.model_copy(update={"excluded_namespaces": [], "pull_secrets": []}),
            settings={
                path: Setting(value=value, source=effective.sources.get(path, "default"))
                for path, value in effective.values.items()
            },
            past=NamespacePast(destinations=destinations, workloads=used, overflowed=past.overflowed),
        )
