"""The reports that an agent's processes leave on a volume."""

import json
from datetime import UTC, datetime, timedelta

from learnpolicy_operator.api.task import Origin

NOW = datetime(2026, 3, 1, tzinfo=UTC)
ORIGIN = Origin(cluster="default", namespace="ns", workload="deployment.support", volume="data")


def ago(minutes):
    return NOW - timedelta(minutes=minutes)


def leave(data, name, silent_for=0, **fields):
    file = data / ".learnpolicy" / "reports" / f"{name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"format": 1, "places": [], "updatedAt": ago(silent_for).timestamp()} | fields))
    return file
