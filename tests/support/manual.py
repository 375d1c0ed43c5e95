"""The commands that the manual's pages show."""

import re

from hack.paths import ROOT


def steps(page):
    """Each command of the page's console blocks, with the output that is shown for it."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)
