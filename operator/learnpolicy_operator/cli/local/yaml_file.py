"""Reads YAML. A repeated key is an error here, where PyYAML would silently take the last."""

from pathlib import Path
from typing import Any

import yaml

from learnpolicy_operator.cli.terminal.errors import UsageError

MAX_BYTES = 4 << 20
MAX_DEPTH = 64
MAX_NODES = 200_000
"""In the whole file, with each alias counted as what it stands for."""
MAX_WRITTEN_NODES = 30_000


class _Loader(yaml.SafeLoader):
    """Counts values as it reads them: PyYAML would take half a minute to reach the end of a long list."""

    values = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self.values += 1
        if self.values > MAX_WRITTEN_NODES:
            raise yaml.MarkedYAMLError(problem=f"the file has more than {MAX_WRITTEN_NODES:,} values")
        return super().compose_node(parent, index)


def read_documents(file: Path) -> list[Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{file}: it is larger than {MAX_BYTES >> 20} MiB, which no policy is")
    try:
        return _construct(_Loader(content))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise UsageError(f"{file}{line}: {problem}{_invisible_cause(content)}") from None
    except yaml.YAMLError:
        raise UsageError(f"{file}: it is not UTF-8 text, or has control characters; save it as UTF-8") from None
    except RecursionError:
        raise UsageError(f"{file}: it is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise UsageError(f"{file}: a date or number in it is not valid ({error})") from None


def _invisible_cause(content: bytes) -> str:
    """Text copied from a web page brings spaces that YAML does not take for spaces."""
    before, found, _ = content.partition("\N{NO-BREAK SPACE}".encode())
    line = before.count(b"\n") + 1
    return f"; line {line} has a no-break space, where a plain one may be meant" if found else ""


def _construct(loader: yaml.SafeLoader) -> list[Any]:
    documents, budget = [], MAX_NODES
    while loader.check_node():
        if node := loader.get_node():
            budget = _check(node, (), budget)
            documents.append(loader.construct_document(node))
    return documents


def _check(node: yaml.Node, path: tuple[str, ...], budget: int) -> int:
    """Returns what is left of the budget, which stops aliases from multiplying a small file."""
    if len(path) > MAX_DEPTH:
        raise RecursionError
    if budget <= 0:
        raise yaml.MarkedYAMLError(problem=f"the file has more than {MAX_NODES:,} values")
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            budget = _check(item, (*path, str(index)), budget)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            if name in lines:
                problem = f"{'.'.join((*path, name))} is repeated (first on line {lines[name]}); keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[name] = key.start_mark.line + 1
            budget = _check(value, (*path, name), _check(key, path, budget))
    return budget - 1
