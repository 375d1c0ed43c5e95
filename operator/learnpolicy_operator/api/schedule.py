"""Cron schedules."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

DEFAULT_SCHEDULE = "@hourly"
MAX_SPREAD = timedelta(minutes=5)
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EPOCH = datetime(2024, 1, 1, tzinfo=UTC)


class InvalidSchedule(ValueError):
    """The message says what to write instead."""


@dataclass(frozen=True)
class Schedule:
    line: str
    zone: ZoneInfo
    spread: timedelta
    """How much later than its cron time a run may start: small beside the gap between two runs."""

    def next_run(self, after: datetime, seed: str) -> datetime:
        """The first run later than `after`, delayed by an offset that is fixed for `seed`."""
        share = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:2]) / 2**16
        offset = timedelta(seconds=int(self.spread.total_seconds() * share))
        return next(CronSim(self.line, (after - offset).astimezone(self.zone))).astimezone(UTC) + offset


@lru_cache(maxsize=1024)
def parse_schedule(line: str, time_zone: str | None = None) -> Schedule:
    try:
        zone = ZoneInfo(time_zone or "UTC")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidSchedule(
            f"prune.timeZone {time_zone!r} is unknown; use an IANA name such as Europe/Paris"
        ) from None
    cron = _MACROS.get(line.strip().lower(), line)
    try:
        if len(cron.split()) != 5:
            raise CronSimError("Wrong number of fields")
        times = CronSim(cron, _EPOCH)
        first, second = next(times), next(times)
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "it never comes"
        raise InvalidSchedule(
            f"prune.schedule {line!r} is not a cron line ({cause}); write five fields, such as '0 3 * * *', or @hourly"
        ) from None
    return Schedule(cron, zone, min(MAX_SPREAD, (second - first) / 10))
