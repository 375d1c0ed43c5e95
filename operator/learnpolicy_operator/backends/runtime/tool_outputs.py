"""What tools returned that was too long for a prompt: `cache/tool_outputs/<run>/` and `artifacts/<agent>/<run>/`.

The owners' index says whose each file is. A long file is several records, each a piece of its text.
"""

import codecs
import contextlib
import os
import re
from collections.abc import Iterator

from learnpolicy import durable, owners
from learnpolicy.layout import user_key
from learnpolicy.store.records import Record, created
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.collection import Collection, Doomed, Item
from learnpolicy_operator.backends.stores.directories import Parts
from learnpolicy_operator.backends.stores.mixed import MixedBackend
from learnpolicy_operator.run import volume

PIECE = 1 << 18
_NAME = r"(?!\.\.?/)[^/\0]+"
_SHAPES = {
    "cache/tool_outputs": re.compile(rf"{_NAME}/[\w-]+\.txt"),
    "artifacts": re.compile(rf"{_NAME}/{_NAME}/\w+\.(artifact|meta\.json)"),
}
_TIES_KEPT_FOR = 3600


class ToolOutputs(MixedBackend):
    scope = "tool_outputs"
    what = "Tool outputs"

    def names(self, at: DataDirectory) -> Iterator[str]:
        return (name for name in _SHAPES if at.path.joinpath(name).is_dir())

    def collection(self, at: DataDirectory, name: str) -> Collection | None:
        return _Outputs(at, name) if name in _SHAPES else None

    def claims(self, at: DataDirectory, parts: Parts) -> bool:
        path = "/".join(parts)
        return any(
            path.startswith(f"{name}/") and shape.fullmatch(path, len(name) + 1) for name, shape in _SHAPES.items()
        )


class _Outputs(Collection):
    @property
    def _index(self) -> owners.Index:
        return owners.Index(self.at.path, owners.FILES)

    def parts(self) -> list[str]:
        return [part for part in self._below(()) if _SHAPES[self.name].fullmatch(part)]

    def _below(self, parts: Parts) -> Iterator[str]:
        for entry in volume.entries(self.at.path, *self.name.split("/"), *parts):
            if entry.is_file(follow_symlinks=False):
                yield "/".join((*parts, entry.name))
            elif len(parts) < 2:
                yield from self._below((*parts, entry.name))

    def read(self, part: str) -> Iterator[Item]:
        owner = self._index.key_of(f"{self.name}/{part}")
        with contextlib.suppress(FileNotFoundError), (self.path / part).open("rb") as file:
            status = os.fstat(file.fileno())
            chunks = iter(lambda: file.read(PIECE), b"")
            for number, text in enumerate(codecs.iterdecode(chunks, "utf-8", "surrogateescape")):
                yield Item(part, {"piece": number, "text": text, "size": status.st_size}, status.st_mtime, owner)

    def drop(self, part: str, doomed: Doomed) -> None:
        """The run's directory stays, as a running agent does not make it again."""
        if all(map(doomed, self.read(part))):
            durable.remove_file(self.path / part)
            durable.remove_file(self._index.entry(f"{self.name}/{part}"))

    def put(self, part: str, records: list[Record]) -> list[str]:
        """All of a file's pieces, or none."""
        file, name = self.path / part, f"{self.name}/{part}"
        if not _SHAPES[self.name].fullmatch(part) or volume.linked(self.at.path, *name.split("/")):
            return ["conflict"] * len(records)
        pieces = {record.get("piece"): str(record.get("text")) for record in records}
        content = "".join(pieces.get(number, "") for number in range(len(pieces))).encode("utf-8", "surrogateescape")
        exists = file.exists()
        if len(content) != records[0].get("size") or (exists and file.read_bytes() != content):
            return ["conflict"] * len(records)
        if owner := owners.key_in(records[0]):
            self._index.tie_key(name, owner)
        if not exists:
            durable.make_directories(file.parent)
            for leftover in file.parent.glob(f".{file.name}.*.tmp"):  # Of a restore that was killed.
                durable.remove_file(leftover)
            durable.write_atomic(file, content)
        os.utime(file, (min(created(records[0]), self.at.terms.now),) * 2)
        return ["present" if exists else "restored"] * len(records)

    def tidy(self, *, erased: bool) -> None:
        """Remove the index entries of outputs that PraisonAI has deleted, and a killed restore's temporary files."""
        for part in self._below(()):
            if re.fullmatch(r"\..+\.[0-9a-f]{12}\.tmp", os.path.basename(part)):
                durable.remove_file(self.path / part)
        live = {user_key(f"{name}/{part}") for name in _SHAPES for part in _Outputs(self.at, name).parts()}
        for name in self._index.hashes() - live:
            with contextlib.suppress(FileNotFoundError):
                # A recent entry stays, because its output may have been written since the listing.
                if (tie := self._index.directory / name).stat().st_mtime < self.at.terms.now - _TIES_KEPT_FOR:
                    tie.unlink()
