"""Opens the report in Chromium, for 4 and for 500 workloads, and fails if anything sticks out of the page or a cell.

    python -m hack.report_pictures

The reports come from the controller in memory. The pages and their pictures go to `.state/report/`, and the picture
of the small one replaces `docs/report.png`.
"""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from hack.paths import ROOT, STATE
from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.cli.report import findings, page
from tests.support.controller import Controller, orders_of
from tests.support.erasing import erase, work
from tests.support.terminal import Caller

OUTPUT = STATE / "report"
WIDTHS = (1200, 500)
TEAMS = ("shop", "billing", "claims", "people")
AGENTS = ("support", "invoices", "intake", "onboarding", "triage-assistant-for-enterprise-customers-in-emea")
_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
_MEASURE = """<script>
const height = document.documentElement.offsetHeight, erasuresAt = document.getElementById("erasures")?.offsetTop;
document.querySelectorAll("details").forEach(each => each.open = true);
const cells = [document.documentElement, ...document.querySelectorAll("td, th, .totals a, .text")];
const overflowing = cells.filter(each => each.scrollWidth > each.clientWidth + 1).length;
document.title = JSON.stringify({height, erasuresAt, overflowing});
</script>"""


def sample(count: int) -> str:
    cluster = Controller()
    caller, now = Caller(cluster, OUTPUT), cluster.api.now()
    homes = [TEAMS[n % 4] + (f"-{n // 20}" if n >= 20 else "") for n in range(count)]
    for home in dict.fromkeys(homes):
        cluster.tenant(home)
    for number, home in enumerate(homes):
        name = AGENTS[number % 5]
        cluster.apply("PersistentVolumeClaim", name, home, spec={}, status={"phase": "Bound"})
        cluster.deployment(name, claim=name, namespace=home)
    cluster.deployment("prototype", labels={}, claim=None, namespace="shop", image="praisonai")
    archive = {"purgeAfterDays": 30, "s3": {"bucket": "agent-archives", "secretName": "keys"}}
    cluster.policy("support", "shop", maxAgeDays=30, retentionDays=14)
    cluster.policy("intake", "claims", legalHold=True)
    cluster.cluster_policy("retention", maxEntries=1000, maxAgeDays=90, archive=archive)
    numbers = {(home, f"deployment.{AGENTS[n % 5]}"): n for n, home in enumerate(homes)}
    while jobs := cluster.active_jobs():
        origin = orders_of(jobs[0]).origin
        number = numbers.get((origin.namespace, origin.workload), 0)
        result = Result(
            stores=3,
            oldest_entry=now - timedelta(days=21 + number * 19 % 68),
            oldest_archived=now - timedelta(days=44 if number == 2 else 9 + number * 7 % 21),
            archive_seen=True,
            out_of_reach=["the redis backend"] * (number % 40 == 3),
        )
        if number % 60 == 59:
            message = "Bucket agent-archives refused the keys in Secret keys (AccessDenied); check its policy"
            result.outcome, result.problems = (
                "PartlyFailed",
                [Problem(step="ship", reason="BucketDenied", message=message)],
            )
        cluster.finish(jobs[0], result)
    spec = {"targetRef": {"kind": "Deployment", "name": "support"}, "userId": "bob"}
    cluster.apply("LearnErasure", "ticket-4690", "shop", metadata={"creationTimestamp": now.isoformat()}, spec=spec)
    work(cluster, result=Result(erased=8))
    erase(cluster, "ticket-4711", aliases=["telegram:4711"], reference="DSR-4711")
    work(cluster, result=Result(erased=5))
    cluster.wait(seconds=10)
    return page.render(findings.gather(caller, None, cluster.api.now()))


def chromium(file: Path, width: int, height: int, action: str) -> str:
    program = shutil.which("chromium") or sys.exit("error: install chromium")
    with tempfile.TemporaryDirectory() as profile:
        options = ["--headless", "--hide-scrollbars", f"--user-data-dir={profile}", f"--window-size={width},{height}"]
        options += ["--no-sandbox"] * (os.geteuid() == 0)
        command = [program, *options, *_OFFLINE, action, file.as_uri()]
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout


def measure(html: str, width: int) -> dict[str, int]:
    """The page allows no script, so a copy without that rule is measured, first as it is and then unfolded."""
    copy = OUTPUT / "measured.html"
    copy.write_text(re.sub("<meta http-equiv[^>]*>", "", html).replace("</body>", f"{_MEASURE}</body>"))
    title = re.search("<title>(.*?)</title>", chromium(copy, width, 900, "--dump-dom"))
    copy.unlink()
    return json.loads(title[1])


def main() -> None:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    logging.disable()
    overflowing = 0
    for count in (4, 500):
        (file := OUTPUT / f"{count}.html").write_text(html := sample(count))
        for width in WIDTHS:
            found, picture = measure(html, width), OUTPUT / f"{count}-{width}.png"
            chromium(file, width, min(found["height"], 4000), f"--screenshot={picture}")
            print(f"{count} workloads, {len(html) >> 10} KiB, {width} px wide: {found}, {picture}")
            overflowing += found["overflowing"]
    shutil.copy(OUTPUT / f"4-{WIDTHS[0]}.png", ROOT / "docs/report.png")
    sys.exit(f"error: {overflowing} elements overflow" if overflowing else 0)


if __name__ == "__main__":
    main()
