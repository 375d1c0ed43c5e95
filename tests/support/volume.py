"""A claim's files, read and written from its node, with no pod in between."""

import json
import shlex
from dataclasses import dataclass

from hack.cluster.base import Cluster


@dataclass(frozen=True)
class Volume:
    """Paths are relative to the volume's root."""

    cluster: Cluster
    claim: str
    node: str
    directory: str
    owner: int

    def sh(self, script: str, input: bytes = b"") -> str:
        """Run a script as root, in the volume's root."""
        return self._run(script, input).decode()

    def read(self, path: str) -> bytes:
        return self._run(f"cat {shlex.quote(path)}")

    def json(self, path: str):
        return json.loads(self.read(path))

    def write(self, path: str, content: bytes | str | dict | list, mode: int = 0o600) -> None:
        if isinstance(content, dict | list):
            content = json.dumps(content)
        script = f'mkdir -p "$(dirname "$1")"; cat > "$1.new"; chmod {mode:o} "$1.new"; mv "$1.new" "$1"'
        owner = f"setpriv --reuid={self.owner} --regid={self.owner} --clear-groups"
        data = content.encode() if isinstance(content, str) else content
        self._run(f"{owner} sh -ec {shlex.quote(script)} sh {shlex.quote(path)}", data)

    def files(self) -> list[str]:
        return sorted(self.sh(r"find . -ignore_readdir_race -type f -printf '%P\0'").split("\0")[:-1])

    def stat(self, path: str) -> tuple[int, int, int]:
        uid, gid, mode = self.sh(f"stat -c '%u %g %a' {shlex.quote(path)}").split()
        return int(uid), int(gid), int(mode, 8)

    def _run(self, script: str, input: bytes = b"") -> bytes:
        return self.cluster.on_node(self.node, f"cd {self.directory}\n{script}", input)
