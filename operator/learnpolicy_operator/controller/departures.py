"""Notes what a deleted namespace or claim leaves behind, before the ledger forgets it."""

from collections import defaultdict

from learnpolicy_operator.cluster import departed, retained
from learnpolicy_operator.controller.loop.context import Context


def note(context: Context, last_labels: dict[str, dict[str, str]]) -> None:
    world, kube, home = context.world, context.kube, context.installation.namespace
    volumes, by_namespace = retained.volumes(kube, world), defaultdict(list)
    for volume in volumes:
        if volume.covered_in:
            by_namespace[volume.covered_in].append(volume.uid)
    existing = {volume.uid for volume in volumes}
    for name, uids in by_namespace.items():
        departed.note_retained(kube, home, name, uids, existing)
    for name, past in world.catalog.ledger.past.root.items():
        if name and world.catalog.namespaces.get(None, name) is None:
            departed.note(kube, home, name, past, last_labels.get(name))
    last_labels.clear()
