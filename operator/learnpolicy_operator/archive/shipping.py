"""Moves archives to the bucket: seal, upload, write the receipt, and only then remove from the volume."""

import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass

from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record
from learnpolicy_operator.archive import prefixes
from learnpolicy_operator.archive.address import Address, OwnerOf
from learnpolicy_operator.archive.batches import Batch
from learnpolicy_operator.archive.receipts import ReceiptWriter
from learnpolicy_operator.archive.sidecars import ArchiveFile, VolumeArchive
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

IN_FLIGHT = 8
# Uploads are settled (receipted, and removed from the volume) this often. A run that hits its deadline keeps that
# progress, so what is left to ship shrinks even with a slow server.
SETTLE_OBJECTS = 1000
SETTLE_SECONDS = 20


@dataclass
class _Shipment:
    file: ArchiveFile
    records: int
    unconfirmed: int
    """Records that the server is not yet known to hold."""


class Shipper:
    def __init__(self, orders: Orders, outcome: Outcome, storage: ObjectStorage, receipt: ReceiptWriter) -> None:
        self._orders = orders
        self._remembered = False
        self._volume = orders.task.origin.volume
        self._outcome = outcome
        self._storage = storage
        self._receipt = receipt
        self._uploads: deque[tuple[_Shipment, str, int, Future[None]]] = deque()
        self._shipments: list[_Shipment] = []
        self._added: list[str] = []
        self._settled_at = time.monotonic()

    def take(self, archive: VolumeArchive) -> None:
        """Start uploading the archive's sealed files. They count as archived until `settle` has removed them."""
        for file in archive.sealed():
            self._remember_the_bucket()
            try:
                batch = Batch(file.records(), archive.address, archive.owner_of, file.sealed_at)
            except DamagedArchive:
                file.set_aside(self._outcome)
                continue
            self._outcome.result.archived += batch.records
            shipment = _Shipment(file, batch.records, batch.records)
            for key, content in batch.objects(self._volume):
                if not self._storage.is_usable:
                    break
                bucket = self._storage.bucket
                upload = bucket.pool.submit(bucket.ship, key, content)
                self._uploads.append((shipment, str(key), content.count(b"\n"), upload))
                self._wait(IN_FLIGHT)
                self._settle_if_due()
            self._shipments.append(shipment)

    def ship_now(self, address: Address, owner_of: OwnerOf, records: list[Record]) -> None:
        """For records that have no copy on the volume. Returns only when the bucket has them, and their receipt."""
        self._remember_the_bucket()
        bucket, objects = self._storage.bucket, [*Batch(records, address, owner_of, 0).objects(self._volume)]
        for _ in bucket.each(lambda each: bucket.ship(*each), objects):
            pass
        self._receipt.note(added=[str(key) for key, _ in objects])
        self._outcome.result.shipped += len(records)
        self._outcome.progress(f"Shipping: {self._outcome.result.shipped:,} entries are in the bucket")

    def _remember_the_bucket(self) -> None:
        if not self._remembered and self._storage.is_usable:
            self._remembered = True
            # On a full volume shipping is what frees space, so it goes on without the note.
            with self._outcome.attempt("ship", "The note of the bucket"):
                prefixes.remember(self._orders)

    def _wait(self, at_most: int) -> None:
        while len(self._uploads) > at_most:
            shipment, key, records, upload = self._uploads.popleft()
            with self._outcome.attempt("ship", shipment.file.archive.address.label):
                upload.result()
                self._added.append(key)
                shipment.unconfirmed -= records
            self._outcome.progress(f"Shipping: {self._outcome.result.shipped:,} entries are in the bucket")

    def _settle_if_due(self) -> None:
        if len(self._added) >= SETTLE_OBJECTS or time.monotonic() - self._settled_at > SETTLE_SECONDS:
            self.settle()

    def settle(self) -> None:
        self._wait(0)
        shipments, added = self._shipments, self._added
        self._shipments, self._added, self._settled_at = [], [], time.monotonic()
        # Without its receipt a batch stays on the volume, and the next run accounts for the same objects.
        with self._outcome.attempt("ship", "The receipt"):
            if added and self._storage.is_usable:
                self._receipt.note(added=added)
            for shipment in shipments:
                if self._storage.is_usable and not shipment.unconfirmed:
                    self._remove(shipment)

    def _remove(self, shipment: _Shipment) -> None:
        with self._outcome.attempt("ship", shipment.file.archive.address.label):
            shipment.file.remove()
            self._outcome.result.archived -= shipment.records
            self._outcome.result.shipped += shipment.records
