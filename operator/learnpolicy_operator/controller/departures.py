"""Notes what a deleted namespace leaves behind, before the ledger forgets it."""

from learnpolicy_operator.cluster import departed
from learnpolicy_operator.controller.context import Context


def note(context: Context) -> None:
    world = context.world
    for name, past in world.ledger.past.root.items():
        if name and world.namespaces.get(None, name) is None:
            departed.note(context.kube, context.installation.namespace, name, past, context.last_labels.get(name))
    context.last_labels.clear()
