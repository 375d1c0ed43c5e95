"""Drops the protections of a location that have ended, and deletes it once its data is known to be gone."""

from learnpolicy_operator.cluster import retained
from learnpolicy_operator.cluster.coverage.catalog import Protection
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.location import Location, how_to_give_up
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.recording import tracking

# No watch tells of PersistentVolumes.
_LOOK_AGAIN_SECONDS = 300


def reconcile(context: Context, key: Key) -> None:
    world = context.world
    if (found := world.locations.named(key.name)) is None:
        return
    if retained.has_lost_its_claim(found, world.workloads.claims):
        _follow_the_volume(context, found)
    with world.locations.editing(found.spec) as status:
        lifted = {hold.policy for hold in status.holds} - found.holds
        standing = world.catalog.as_it_stands(Protection(found.holds, set(status.protected_by), lifted))
        status.protected_by = sorted(standing.keepers)
        status.holds = [hold for hold in status.holds if hold.policy in standing.holds | standing.lifted]
        for hold in status.holds:
            hold.lifted = hold.policy in standing.lifted or None
        if found.spec.type == "Unrecorded":
            advice = f"once their data is gone, run {how_to_give_up(world.locations.home, [found])}"
            status.state, status.message = "OutOfReach", f"No Job can visit them; {advice}"
        elif found.spec.type == "Volume":
            status.state, status.message = "OutOfReach", retained.ADVICE
        elif found.keeper is None:
            status.state, status.message = "NotCovered", "No policy has been enforced here. One only protects the data"
    found = Location(spec=found.spec, status=status)
    if _is_gone(context, found):
        world.locations.discard(found)


def _follow_the_volume(context: Context, directory: Location) -> None:
    world, spec = context.world, directory.spec
    names = retained.volumes_of(context.kube, directory, world.locations, world.workloads.claims)
    for name in names if directory.keeper else ():
        with world.locations.editing(location.volume(spec.namespace, name)) as status:
            status.volume_name, status.namespace_labels = name, directory.status.namespace_labels
            status.users = [user.model_copy(update={"current": False}) for user in directory.status.users]
            tracking.protect(status, Protection(directory.holds, set(directory.status.protected_by)), context.now)
    context.save(spec.namespace)  # Before the Directory, which is the only other record of them, can be deleted.
    claim = world.workloads.claims.get(spec.namespace, spec.claim or "")
    with world.locations.editing(spec) as status:
        status.claim_uid, status.volume_name = (claim.uid, claim.volume_name) if claim else (None, None)


def _is_gone(context: Context, found: Location) -> bool:
    world, spec, status = context.world, found.spec, found.status
    if spec.type in ("Unrecorded", "Bucket"):
        return False
    if spec.type == "Volume":
        context.again_in(_LOOK_AGAIN_SECONDS)
        return not retained.volumes_of(context.kube, found, world.locations, world.workloads.claims)
    if spec.type == "Pods" and not any(map(world.workloads.get, found.users)):
        return True
    if found.holds:
        return False
    if spec.type == "Directory" and world.workloads.claims.get(spec.namespace, spec.claim or "") is None:
        # While a workload waits for a claim of this name, the heads are what shows that its receipts were lost.
        return not any(spec.claim in world.workloads.claims_of(user) for user in found.users)
    if found.keeper is None:
        return spec.type == "Database" or not (status.holds or status.protected_by)
    is_empty = status.reached is False or (status.empty and not _may_ship(world, found.keeper))
    return bool(is_empty and not found.is_in_use)


def _may_ship(world: World, key: Key) -> bool:
    """Whether a workload may get another Job. Its prefixes stay until then, since they have its receipts."""
    claims = world.workloads.claims
    has_data = any(
        each.spec.type == "Database" or claims.get(key.namespace, each.spec.claim or "")
        for each in world.locations.kept_by(key)
    )
    has_namespace = world.catalog.namespaces.get(None, key.namespace)
    return bool(world.workloads.get(key) or world.catalog.policies.group(key) or (has_data and has_namespace))
