"""The Job's process: a task from the environment, JSON logs, and a result as the termination message."""

import gc
import json
import logging
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.api.task import TASK_VARIABLE, Task
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.job.message import termination_message
from learnpolicy_operator.job.stopping import exit_now, stop_on_signals
from learnpolicy_operator.job.unreported import carry_over
from learnpolicy_operator.run.outcome import log

RESULT_VARIABLE = "LEARNPOLICY_RESULT"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"timestamp": time, "severity": record.levelname.lower(), "message": record.getMessage()}
        return json.dumps(line | getattr(record, "fields", {}))


def main() -> int:
    """Exits 1 only if a retry could help: Kubernetes would otherwise repeat a run that can only fail the same way."""
    # Only our own lines are let out: other libraries' may name a path, and so a user.
    logging.getLogger().addHandler(logging.NullHandler())
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(JsonLines())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    stop_on_signals()
    # By default the collector goes over all that is imported again and again while boto3 loads and stores are walked.
    gc.freeze()
    gc.set_threshold(20_000)

    result = _run(os.environ.get(TASK_VARIABLE, ""))
    message = termination_message(result)
    log.info("Finished", extra={"fields": {"result": json.loads(message)}})
    Path(os.environ.get(RESULT_VARIABLE, "/dev/termination-log")).write_bytes(message)
    return int(any(problem.retry for problem in result.problems))


def _run(orders: str) -> Result:
    try:
        task = Task.model_validate_json(orders)
    except ValidationError as error:
        fields = ", ".join(".".join(map(str, fault["loc"])) or "JSON" for fault in error.errors())
        message = f"{TASK_VARIABLE} is not a task ({fields}); the Job's image must be of the controller's version"
        return Result(outcome="Failed", problems=[Problem(step="prune", reason="InvalidTask", message=message)])
    fields_of_task = {"action": task.action, "origin": task.origin.wire(), "revision": task.revision}
    log.info("Started", extra={"fields": fields_of_task})
    result = execute(task)
    carry_over(task, result)
    return result


if __name__ == "__main__":
    exit_now(main())
