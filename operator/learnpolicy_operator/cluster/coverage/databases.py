"""Gives a Job the variables that hold an agent's database URLs. The kubelet resolves them: no Secret is read here.

Each is renamed with a prefix, in its references too, so that nothing of the agent's acts on the Job's own process.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from learnpolicy_operator.api.databases import POSTGRESQL_VARIABLES, DatabaseSource, not_listed, points_to_a_database
from learnpolicy_operator.api.location import LearnLocationSpec, UrlAccess
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.location import Location
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.resolve import Effective

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_SERVICE_LINK = re.compile(r"\w+_SERVICE_(HOST|PORT\w*)|\w+_PORT_\d+_(TCP|UDP)\w*")
_GOES_WITH_THE_POD = ("emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image")


@dataclass
class DatabaseAccess:
    """What a workload's Jobs need to reach its databases."""

    sources: list[tuple[str, DatabaseSource]] = field(default_factory=list)
    """Each with the name of the container that defines it."""
    env: list[Json] = field(default_factory=list)
    env_from: list[Json] = field(default_factory=list)
    """Those that a URL may need."""
    other_env_from: list[Json] = field(default_factory=list)
    """The rest, in which an erasure looks for databases that are not listed."""
    prefixes: list[str] = field(default_factory=list)
    service_links: bool = False
    unlisted: list[str] = field(default_factory=list)
    """A message for each variable in `env` that points to a database which is not listed."""


def find_access(containers: Sequence[Json], effective: Effective) -> DatabaseAccess:
    access, listed = DatabaseAccess(), effective.settings.storage.databases
    # A cluster policy may list the names that different teams use. A team's own list is meant for this workload.
    own = [item for policy in effective.policies if policy.namespace for item in policy.get("storage.databases") or ()]
    for number, container in enumerate(containers):
        prefix, defined = f"LEARNPOLICY_AGENT_{number}_", {each["name"] for each in container.get("env") or ()}
        names = []
        for database in listed:
            name, is_own = database.env, database.wire() in own
            if name and (name in defined or container.get("envFrom") or (is_own and _is_nowhere(name, containers))):
                names.append(name)
                required = name in defined or (is_own and len(containers) == 1) or _is_nowhere(name, containers)
                label = name if number == 0 else f"{name} of {container['name']}"
                source = DatabaseSource(name=label, variable=name, prefix=prefix, required=required)
                access.sources.append((container["name"], source))
        _add_variables(access, container, prefix, names, [(each.secret_name, each.key) for each in listed])
    for number, database in enumerate(listed):
        if database.secret_name and containers:
            variable, is_own = f"LEARNPOLICY_DATABASE_{number}", database.wire() in own
            key = {"name": database.secret_name, "key": database.key, "optional": not is_own}
            access.env.append({"name": variable, "valueFrom": {"secretKeyRef": key}})
            source = DatabaseSource.of(database).model_copy(update={"variable": variable, "required": is_own})
            access.sources.append((containers[0]["name"], source))
    return access


def location_of(
    key: Key, containers: Sequence[Json], access: DatabaseAccess, container: str, source: DatabaseSource
) -> tuple[LearnLocationSpec, UrlAccess | None]:
    """For one of `access.sources`. Workloads that take a URL from one Secret share the location."""
    url = _url_access(containers, access, container, source)
    return location.database(key.namespace, _described(url)) if url else _in_the_spec(key, source.name), url


def is_listed(key: Key, access: DatabaseAccess, known: Location) -> bool:
    """Whether a database's variable is among `access.sources`, though its URL may come from another Secret now."""
    names, url = [source.name for _, source in access.sources], known.status.access.url
    return url.name in names if url else known.spec in (_in_the_spec(key, name) for name in names)


def _in_the_spec(key: Key, name: str) -> LearnLocationSpec:
    return location.database(key.namespace, f"{name} of {key.local}")


def _url_access(
    containers: Sequence[Json], access: DatabaseAccess, container: str, source: DatabaseSource
) -> UrlAccess | None:
    """None if the URL is written out in the container's spec, where it may hold a password."""
    entry = next((each for each in reversed(access.env) if each["name"] == source.prefix + source.variable), None)
    found = UrlAccess(name=source.name, variable=source.variable, optional=not source.required or None)
    if entry is None:
        found.env_from = next(each for each in containers if each["name"] == container).get("envFrom") or []
    elif (entry.get("valueFrom") or {}).keys() & {"secretKeyRef", "configMapKeyRef"}:
        found.value_from = entry["valueFrom"]
    return found if found.value_from or found.env_from else None


def _described(url: UrlAccess) -> str:
    kinds = {
        "secretKeyRef": "Secret",
        "secretRef": "Secret",
        "configMapKeyRef": "ConfigMap",
        "configMapRef": "ConfigMap",
    }
    if url.value_from:
        return " ".join(f"key {key['key']} of {kinds[kind]} {key['name']}" for kind, key in url.value_from.items())
    sources = (f"{kinds[kind]} {each[kind]['name']}" for each in url.env_from for kind in each if kind in kinds)
    return f"{url.variable} of {' or '.join(sources)}"


def _is_nowhere(name: str, containers: Iterable[Json]) -> bool:
    return not any(c.get("envFrom") or any(each["name"] == name for each in c.get("env") or ()) for c in containers)


def _add_variables(
    access: DatabaseAccess, container: Json, prefix: str, names: list[str], secrets: list[tuple[str | None, str | None]]
) -> None:
    """A reference sees the entries before its own and all of envFrom, so the list is walked from its end."""
    entries = container.get("env") or []
    defined = {entry["name"] for entry in entries}
    wanted, helpful, needed = set(names), set(POSTGRESQL_VARIABLES) if names else set(), []
    for entry in reversed(entries):
        if entry["name"] in wanted | helpful:
            needed.append(entry)
            wanted = wanted - {entry["name"]} | set(filter(None, _REFERENCE.findall(entry.get("value", ""))))
    links = {name for name in wanted - defined - set(names) if _SERVICE_LINK.fullmatch(name)}

    def renamed(match: re.Match[str]) -> str:
        return match[0] if match[1] is None or match[1] in links else f"$({prefix}{match[1]})"

    for entry in reversed(needed):
        text = {"value": _REFERENCE.sub(renamed, entry["value"])} if "value" in entry else {}
        access.env.append(entry | text | {"name": prefix + entry["name"]})
    for source in container.get("envFrom") or ():
        ours = source | {"prefix": prefix + source.get("prefix", "")}
        if wanted - links:
            access.env_from.append(ours)
        else:
            references = {
                kind: ours[kind] | {"optional": True} for kind in ("secretRef", "configMapRef") if kind in ours
            }
            access.other_env_from.append(ours | references)
    access.prefixes.append(prefix)
    access.service_links |= bool(links)

    # Another name for a listed database, or a part of its URL, is not another database.
    same = [_definition(entry) for entry in needed] + [f"$({name})" for name in names] + secrets
    urls = " ".join(entry.get("value", "") + "/" for entry in needed)
    for entry in {entry["name"]: entry for entry in entries}.values():
        value = None if "valueFrom" in entry else entry.get("value", "")
        is_host = bool(value) and any(f"{a}{value}{b}" in urls for a in ("@", "//") for b in ":/")
        if points_to_a_database(entry["name"], value) and _definition(entry) not in same and not is_host:
            access.unlisted.append(not_listed(entry["name"]))


def _definition(entry: Json) -> object:
    key = (entry.get("valueFrom") or {}).get("secretKeyRef")
    return (key.get("name"), key["key"]) if key else entry.get("valueFrom") or entry.get("value", "")


def lasting_mounts(template: Json, containers: Iterable[Json]) -> list[str]:
    """The paths at which the agent can write something that outlives its pod."""
    volumes = template["spec"].get("volumes") or ()
    passing = {volume["name"] for volume in volumes if not volume.keys().isdisjoint(_GOES_WITH_THE_POD)}
    mounts = [mount for container in containers for mount in container.get("volumeMounts") or ()]
    return [mount["mountPath"] for mount in mounts if mount["name"] not in passing and not mount.get("readOnly")]
