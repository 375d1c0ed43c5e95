"""What the controller knew of a workload when it started a Job, noted on that Job.

A namespace's admin may read neither cluster policies nor the ledger, and the command line needs both to find a
workload's data. A briefing holds only what concerns that workload. Tenants can edit it, so the controller never reads
one, and the command line believes it only for the namespace that it is in.
"""

from typing import Self

from learnpolicy_operator.api.base import GROUP, Model
from learnpolicy_operator.api.status import Setting
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.past import NamespacePast
from learnpolicy_operator.cluster.world import World

BRIEFING_ANNOTATION = f"{GROUP}/briefing"
MAX_BYTES = 128 << 10


class Briefing(Model):
    installation: Installation
    settings: dict[str, Setting]
    """Those that a policy has set, by dotted path."""
    past: NamespacePast

    @classmethod
    def on(cls, world: World, subject: Subject, volume: Volume) -> Self:
        """It leaves out the volumes that other Jobs tell of, or a large StatefulSet would fill etcd."""
        ours, effective = world.installation, subject.effective
        past = world.catalog.ledger.past.root.get(subject.key.namespace) or NamespacePast()
        used, others = world.catalog.ledger.past.used(subject.key), {each.name for each in subject.storage.volumes}
        volumes = {name: each for name, each in used.volumes.items() if name == volume.name or name not in others}
        own = {subject.key.slug: used.model_copy(update={"volumes": volumes})}
        destinations = {name: past.destinations[name] for name in used.buckets}
        return cls(
            installation=ours.model_copy(update={"excluded_namespaces": [], "pull_secrets": []}),
            settings={
                path: Setting(value=value, source=effective.sources.get(path, "default"))
                for path, value in effective.values.items()
            },
            past=NamespacePast(destinations=destinations, workloads=own, overflowed=past.overflowed),
        )

    @property
    def annotations(self) -> dict[str, str]:
        """Empty if it is so large that the Job might be refused for it."""
        text = self.model_dump_json(exclude_defaults=True)
        return {BRIEFING_ANNOTATION: text} if len(text.encode()) <= MAX_BYTES else {}
