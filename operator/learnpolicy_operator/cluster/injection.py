"""What injection adds to a pod."""

from learnpolicy_operator.api.policy import Flush
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.workload import digest

LIBRARY_VOLUME = "learnpolicy-library"
POLICY_VOLUME = "learnpolicy-policy"
LIBRARY = f"/{LIBRARY_VOLUME}"
POLICY_FILE = f"/{POLICY_VOLUME}/policy.json"
SITE = f"{LIBRARY}/learnpolicy/bootstrap/site"
INSTALLER = "learnpolicy-install"
LENT_VOLUME = "learnpolicy-data"
PREPARER = "learnpolicy-directories"
IMAGE_USER = 65532

_FLUSH = "PRAISONAI_PRE_COMPACTION_FLUSH"
_FLUSH_VARIABLES = {
    "enabled": _FLUSH,
    "timeoutSeconds": f"{_FLUSH}_TIMEOUT",
    "minTurnsToFlush": f"{_FLUSH}_MIN_TURNS",
    "maxFlushTokens": f"{_FLUSH}_MAX_TOKENS",
    "llm": f"{_FLUSH}_LLM",
}
RESTRICTED = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}

# A webhook cannot see an image's ENV or USER, so this records them from inside the image.
_PROBE = "\n".join(
    [
        f"set -e; b={LIBRARY}/busybox; $b mkdir -p $1",
        *(
            f'[ -z "${{{name}+set}}" ] || $b printf %s "${name}" > $1/{name}'
            for name in ("PYTHONPATH", *_FLUSH_VARIABLES.values())
        ),
        "{ $b id -u; $b id -g; $b id -G; } > /dev/termination-log",
    ]
)


def probe_name(container: str) -> str:
    name = f"learnpolicy-probe-{container}"
    return name if len(name) <= 63 else f"{name[:52]}-{digest(container)}"


def original_env_directory(container: str) -> str:
    return f"{LIBRARY}/env-{container}"


def flush_variables(flush: Flush) -> dict[str, str]:
    def spelled(value: object) -> str:
        # The kubelet would expand $(NAME), perhaps to a Secret's value.
        return value.replace("$", "$$") if isinstance(value, str) else str(value).lower().removesuffix(".0")

    return {_FLUSH_VARIABLES[name]: spelled(value) for name, value in flush.wire().items() if name in _FLUSH_VARIABLES}


def _resources_of(agent: Json) -> Json:
    """Init containers that ask for what the agent does change neither the pod's quota nor its QoS class."""
    return {
        bound: {name: value for name, value in amounts.items() if name in ("cpu", "memory", "ephemeral-storage")}
        for bound, amounts in (agent.get("resources") or {}).items()
        if bound in ("requests", "limits")
    }


def installer(installation: Installation, spec: Json, agent: Json) -> Json:
    """Copies the library and a static busybox out of our image."""
    context = RESTRICTED | {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    user = (agent.get("securityContext") or {}).get("runAsUser", (spec.get("securityContext") or {}).get("runAsUser"))
    if user is not None:
        context["runAsUser"] = user or IMAGE_USER
    return {
        "name": INSTALLER,
        "image": installation.image,
        "imagePullPolicy": installation.pull_policy,
        "command": [
            *("/opt/learnpolicy/busybox", "cp", "-rf"),
            *("/opt/learnpolicy/learnpolicy", "/opt/learnpolicy/busybox", LIBRARY),
        ],
        "volumeMounts": [{"name": LIBRARY_VOLUME, "mountPath": LIBRARY}],
        "resources": _resources_of(agent),
        "securityContext": context,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def probe(agent: Json) -> Json:
    """Runs that busybox with the agent's image, user and environment."""
    container = {key: agent[key] for key in ("image", "imagePullPolicy", "envFrom", "securityContext") if key in agent}
    return container | {
        "name": probe_name(agent["name"]),
        "command": [f"{LIBRARY}/busybox", "sh", "-c", _PROBE, "probe", original_env_directory(agent["name"])],
        "env": agent.get("env") or [],
        "volumeMounts": [{"name": LIBRARY_VOLUME, "mountPath": LIBRARY}],
        "resources": _resources_of(agent),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def preparer(agent: Json, volume: str, sub_paths: list[str]) -> Json:
    """Makes the directories on a lent claim as the agent's user. The kubelet would make them as root."""
    root = f"/{LENT_VOLUME}"
    # The kubelet would expand $(NAME) in a command.
    directories = [f"{root}/{path}".replace("$", "$$") for path in sub_paths]
    container = {key: value for key, value in probe(agent).items() if key not in ("env", "envFrom")}
    return container | {
        "name": PREPARER,
        "command": [f"{LIBRARY}/busybox", "mkdir", "-p", *directories],
        "volumeMounts": [*container["volumeMounts"], {"name": volume, "mountPath": root}],
    }
