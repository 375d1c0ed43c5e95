"""Have the real PraisonAI store what people say, and search a directory for it."""

from pathlib import Path

from tests.support.model_server import Reply, Request, script, text_of


def looking_things_up(request: Request) -> Reply:
    asked = text_of(request.messages[-1])
    if "look_up" in request.tools and asked.startswith("Look up "):
        return Reply(calls=[("look_up", {"text": asked.removeprefix("Look up ").split("\n")[0]})])
    return script(request)


def load_writers(program) -> None:
    program.run(
        "import runpy; globals().update(runpy.run_path(path))", path=str(Path(__file__).with_name("writers.py"))
    )


def holding(directory: Path, text: str) -> list[str]:
    """The files that have the text in their bytes or in their path."""
    files = [(str(path.relative_to(directory)), path) for path in directory.rglob("*")]
    return sorted(
        name for name, path in files if text in name or (path.is_file() and text.encode() in path.read_bytes())
    )
