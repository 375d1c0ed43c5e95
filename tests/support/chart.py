"""The chart's manifests, as Helm renders them."""

import yaml

from hack.shell import run
from tests.support.release import CHART
from tests.support.tools import tool


def rendered(*settings, chart=CHART):
    text = run(tool("helm"), "template", chart, "--set=image.repository=ours", *(f"--set={s}" for s in settings)).stdout
    return [document for document in yaml.safe_load_all(text) if document]


def of_kind(documents, kind):
    return [document for document in documents if document["kind"] == kind]
