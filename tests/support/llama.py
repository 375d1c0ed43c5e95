"""A real model on the CPU, behind llama.cpp's OpenAI-compatible server."""

import os
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hack.paths import ROOT, TOOLS
from hack.shell import free_port, locked, run
from hack.waiting import answers, until
from tests.support.environments import environment
from tests.support.tools import tool

CONVERTER = ROOT / "hack/to_gguf.py"
MAX_OUTPUT_TOKENS = 256


def converted(name: str) -> Path:
    """A model from Hugging Face as a GGUF file, made on first use and again when the converter changes."""
    directory = TOOLS / "models" / name.replace("/", "--")
    path = directory / f"{zlib.crc32(CONVERTER.read_bytes()):08x}.gguf"
    with locked(directory / "lock"):
        if not path.exists():
            for outdated in directory.glob("*.gguf"):
                outdated.unlink()
            # The download is twice the size of the result, and is not kept.
            with tempfile.TemporaryDirectory(dir=directory) as scratch:
                env = {**os.environ, "HF_HOME": scratch, "HF_HUB_DISABLE_TELEMETRY": "1"}
                run(environment("models"), CONVERTER, name, f"{scratch}/model.gguf", env=env)
                os.replace(f"{scratch}/model.gguf", path)
    return path


@contextmanager
def llama_server(name: str, directory: Path) -> Iterator[str]:
    """Serves the model at the URL that it gives. It has one thread: more than there are idle cores is far slower."""
    port = free_port()
    command = [tool("llama-server"), "--model", converted(name), "--host", "127.0.0.1", "--port", port, "--jinja"]
    command += ["--ctx-size", 4096, "--parallel", 1, "--n-predict", MAX_OUTPUT_TOKENS, "--temp", 0]
    command += ["--threads", 1, "--no-webui"]
    log = directory / "llama-server.log"
    env = {"HOME": str(directory), "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

    def ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"llama-server ended:\n{log.read_text(errors='replace')[-2000:]}")
        return answers(f"http://127.0.0.1:{port}/health")

    with log.open("wb") as out, subprocess.Popen(list(map(str, command)), env=env, stdout=out, stderr=out) as process:
        try:
            until(ready, "llama-server to load the model", 600)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
