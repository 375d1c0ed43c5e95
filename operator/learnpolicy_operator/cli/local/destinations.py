"""Where a LearnPolicy's status says that its workload's archives are, and have been."""

import os
from typing import Any

from learnpolicy_operator.api.task import Destination


def in_status(status: Any) -> list[Destination]:
    """The present one first, if there is one. Raises ValueError if the status cannot be understood.

    AWS_ENDPOINT_URL replaces the present server's address, which only pods may be able to reach.
    """
    try:
        s3 = status.get("effective", {}).get("archive.s3", {}).get("value")
        listed = [{"s3": s3, "cluster": status["cluster"]}] if s3 else []
        found = [Destination.model_validate(each) for each in (*listed, *status.get("earlierArchives", ()))]
    except (AttributeError, KeyError, TypeError):
        raise ValueError("not a LearnPolicy's status") from None
    if found and (endpoint := os.getenv("AWS_ENDPOINT_URL")):
        for each in [each for each in found if each.server == found[0].server]:
            each.s3 = each.s3.model_copy(update={"endpoint": endpoint})
    return found
