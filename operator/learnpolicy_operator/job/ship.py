"""Moves archives to the bucket: seal, upload, write the receipt, and only then remove from the volume."""

import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from learnpolicy.durable import remove_file
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.source import Source
from learnpolicy_operator.job.archives import set_aside
from learnpolicy_operator.job.batches import Batch
from learnpolicy_operator.job.receipts import Ledger
from learnpolicy_operator.job.run import Run

IN_FLIGHT = 8
# A run that is cut short by its deadline keeps what it has settled, so even a slow server lets the backlog shrink.
SETTLE_OBJECTS = 1000
SETTLE_SECONDS = 20


@dataclass
class _Shipment:
    source: Source
    file: Path
    records: int
    unconfirmed: int
    """Records that the server is not yet known to hold."""


class Shipper:
    def __init__(self, run: Run, ledger: Ledger) -> None:
        self._run = run
        self._ledger = ledger
        self._uploads: deque[tuple[_Shipment, str, int, Future[None]]] = deque()
        self._shipments: list[_Shipment] = []
        self._added: list[str] = []
        self._settled_at = time.monotonic()

    def take(self, source: Source, directory: Path, files: list[Path]) -> None:
        """Start on sealed files. They count as backlog until `settle` has removed them."""
        for file in files:
            try:
                batch = Batch(source, file, directory)
            except DamagedArchive:
                set_aside(self._run, source, file)
                continue
            self._run.result.archived += batch.records
            shipment = _Shipment(source, file, batch.records, batch.records)
            for key, content in batch.objects(self._run.task.origin.volume):
                if not (bucket := self._run.bucket):
                    break
                upload = bucket.pool.submit(bucket.ship, key, content)
                self._uploads.append((shipment, str(key), content.count(b"\n"), upload))
                self._wait(IN_FLIGHT)
                self._settle_if_due()
            self._shipments.append(shipment)

    def _wait(self, at_most: int) -> None:
        while len(self._uploads) > at_most:
            shipment, key, records, upload = self._uploads.popleft()
            with self._run.attempt("ship", shipment.source):
                upload.result()
                self._added.append(key)
                shipment.unconfirmed -= records
            self._run.progress(f"Shipping: {self._run.result.shipped:,} entries are in the bucket")

    def _settle_if_due(self) -> None:
        if len(self._added) >= SETTLE_OBJECTS or time.monotonic() - self._settled_at > SETTLE_SECONDS:
            self.settle()

    def settle(self) -> None:
        self._wait(0)
        run, shipments, added = self._run, self._shipments, self._added
        self._shipments, self._added, self._settled_at = [], [], time.monotonic()
        # Without its receipt a batch stays on the volume, and the next run accounts for the same objects.
        with run.attempt("ship", "The receipt"):
            if added and run.bucket:
                self._ledger.note(added=added)
            for shipment in shipments:
                if run.bucket and not shipment.unconfirmed:
                    self._remove(shipment)

    def _remove(self, shipment: _Shipment) -> None:
        with self._run.attempt("ship", shipment.source):
            remove_file(shipment.file)
            self._run.result.archived -= shipment.records
            self._run.result.shipped += shipment.records
