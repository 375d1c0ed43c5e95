"""Build the images: with Docker where an engine answers, else with buildah and no registry.

An image's tag is a hash of all that goes into it, so a node never runs a stale one and nothing is built twice.
"""

import hashlib
import io
import json
import re
import shutil
import ssl
import tarfile
import tempfile
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from hack.paths import ROOT, TOOLS
from hack.progress import step
from hack.shell import locked, run
from hack.system import has_docker, obstacle

STORE = TOOLS / "images"
BUILDAH = ("buildah", "--root", STORE / "storage", "--runroot", STORE / "run", "--storage-driver", "overlay")
# Without this, mounts that a killed build leaves would keep the checkout from being deleted.
PRIVATE_MOUNTS = ("unshare", "--mount")
# Not the checkout's path, which a pod's user cannot enter if it is under root's home.
POSTGRESQL = "/opt/postgresql"


def buildah(*arguments, check: bool = True):
    return run(*PRIVATE_MOUNTS, *BUILDAH, *arguments, check=check)


def exists(image: str) -> bool:
    if has_docker():
        return run("docker", "image", "inspect", image, check=False).returncode == 0
    return buildah("inspect", "--type", "image", image, check=False).returncode == 0


def build(name: str, files: Mapping[str, bytes], **arguments: str) -> str:
    """Build from a snapshot of the files, so that an edit during the build cannot make the tag lie."""
    digest = hashlib.sha256(repr(arguments).encode())
    for path, content in sorted(files.items()):
        digest.update(f"{path}\0{len(content)}\0".encode())
        digest.update(content)
    image = f"localhost/{name}:h{digest.hexdigest()[:12]}"
    with locked(STORE / f"{name}.lock"), tempfile.TemporaryDirectory() as context:
        if exists(image):
            return image
        for path, content in files.items():
            target = Path(context, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
            target.chmod(0o755 if path.startswith("bin/") else 0o644)
        options = ["--tag", image, *(f"--build-arg={key}={value}" for key, value in arguments.items())]
        if has_docker():
            run("docker", "build", *options, context)
        else:
            # pip in the build has to trust what this machine trusts, such as a company's proxy.
            trust = f"--volume={ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
            buildah("bud", "--layers", "--pull-never", "--isolation=chroot", "--network=host", trust, *options, context)
    return image


def snapshot(root: Path, *patterns: str) -> dict[str, bytes]:
    paths = (path for pattern in patterns for path in root.glob(pattern))
    return {
        str(path.relative_to(root)): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


@cache
def python_base() -> str:
    if has_docker():
        return "python:3.12-slim"
    image = "localhost/python:bookworm"
    with locked(STORE / "python.lock"), tempfile.TemporaryDirectory() as scratch:
        if not exists(image):
            run(
                *(*PRIVATE_MOUNTS, "mmdebstrap", "--variant=essential", "--dpkgopt=force-unsafe-io"),
                "--include=python3,python3-venv,python-is-python3,ca-certificates",
                *(f"--dpkgopt=path-exclude=/usr/share/{unused}/*" for unused in ("doc", "man", "info", "locale")),
                *("bookworm", f"{scratch}/root.tar"),
            )
            Path(scratch, "Dockerfile").write_text("FROM scratch\nADD root.tar /\n")
            buildah("bud", "--isolation=chroot", "--tag", image, scratch)
    return image


@cache
def busybox() -> str:
    """A shell and little else. Its default command makes it the Docker-free cluster's pause image too."""
    if has_docker():
        return build("busybox", {"Dockerfile": b"FROM busybox:1.37-musl\nUSER 65535:65535\n"})
    dockerfile = b"""FROM scratch
COPY bin /bin
RUN ["/bin/busybox", "--install", "-s", "/bin"]
USER 65535:65535
CMD ["sleep", "2147483647"]
"""
    return build("busybox", {"Dockerfile": dockerfile, "bin/busybox": Path(shutil.which("busybox")).read_bytes()})


def operator(root: Path = ROOT) -> str:
    patterns = ("Dockerfile", "requirements/operator.txt", "lib/learnpolicy/**/*", "operator/learnpolicy_operator/**/*")
    return build("learnpolicy", snapshot(root, *patterns), BASE=python_base(), BUSYBOX=busybox())


@cache
def agent() -> str:
    return build("support-agent", snapshot(ROOT / "examples/agent", "**/*"), BASE=python_base())


@cache
def minio() -> str:
    files = snapshot(TOOLS / "conda/minio", "bin/minio")
    return build("minio", {"Dockerfile": f"FROM {busybox()}\nCOPY bin /bin\n".encode(), **files})


@cache
def postgresql() -> str:
    dockerfile = f"FROM {python_base()}\nADD root.tar /\nENV PATH={POSTGRESQL}/bin:/usr/bin:/bin\nUSER 65534:65534\n"
    root = moved(TOOLS / "conda/postgresql", POSTGRESQL, "bin", "lib", "share")
    return build("postgresql", {"Dockerfile": dockerfile.encode(), "root.tar": root})


def moved(prefix: Path, target: str, *parts: str) -> bytes:
    """A tar of parts of a conda prefix, which any user can run at `target`.

    The prefix is built into the programs as C strings. Each is rewritten and padded to its length, as conda does it.
    """
    old, new, archive = bytes(prefix.resolve()), target.encode(), io.BytesIO()
    c_strings = re.compile(re.escape(old) + rb"[^\0]*")
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in sorted(path for part in parts for path in (prefix / part, *(prefix / part).rglob("*"))):
            entry, content = tarfile.TarInfo(f"{target[1:]}/{path.relative_to(prefix)}"), b""
            entry.mode = 0o755
            if path.is_symlink():
                entry.type, entry.linkname = tarfile.SYMTYPE, str(path.readlink())
            elif path.is_dir():
                entry.type = tarfile.DIRTYPE
            elif path.suffix == ".a":
                continue
            elif b"\0" in (content := path.read_bytes()):
                content = c_strings.sub(lambda found: found[0].replace(old, new).ljust(len(found[0]), b"\0"), content)
            else:
                content = content.replace(old, new)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def derive(image: str, instructions: str) -> str:
    return build("derived", {"Dockerfile": f"FROM {image}\n{instructions}\n".encode()})


def export(image: str, archive: Path, *, without: Collection[str]) -> None:
    """Write an OCI archive that leaves out the layers a node has, so that a change of code costs only its own."""
    layout = STORE / "layout"
    with locked(STORE / "layout.lock"):
        buildah("push", "--quiet", "--disable-compression", image, f"oci:{layout}:{image}")
        index = json.loads((layout / "index.json").read_text())

    def blob(descriptor: dict) -> str:
        return "blobs/" + descriptor["digest"].replace(":", "/")

    index["manifests"] = [entry for entry in index["manifests"] if image in entry.get("annotations", {}).values()]
    (entry,) = index["manifests"]
    entry["annotations"]["io.containerd.image.name"] = image
    manifest = json.loads((layout / blob(entry)).read_text())
    layers = [layer for layer in manifest["layers"] if layer["digest"] not in without]
    with tarfile.open(archive, "w") as tar:
        for name in ("oci-layout", *map(blob, (entry, manifest["config"], *layers))):
            tar.add(layout / name, name)
        header, content = tarfile.TarInfo("index.json"), json.dumps(index).encode()
        header.size = len(content)
        tar.addfile(header, io.BytesIO(content))


def build_all() -> list[str]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda builder: builder(), (operator, agent, busybox, minio)))


if __name__ == "__main__":
    if not obstacle():
        with step("Building the images"):
            build_all()
