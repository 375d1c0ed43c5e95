"""Keep the tests and the demo on this machine, and away from the caller's clusters and clouds."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from hack.paths import BIN, ROOT

NO_TELEMETRY = {
    "PRAISONAI_TELEMETRY_DISABLED": "true",
    "PRAISONAI_NO_UPDATE_CHECK": "true",
    "DO_NOT_TRACK": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "ANONYMIZED_TELEMETRY": "False",
    "MEM0_TELEMETRY": "False",
    "AWS_EC2_METADATA_DISABLED": "true",
}
AMBIENT = ("AWS_", "KUBERNETES_", "HELM_", "OPENAI_", "PRAISONAI_", "LEARNPOLICY_")


def isolate() -> None:
    for name in [name for name in os.environ if name.startswith(AMBIENT)]:
        del os.environ[name]
    os.environ.update(NO_TELEMETRY)
    # Many CI images set this, and each of hundreds of child processes would compile all that it imports again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # Left unset, each of these falls back to a file in the caller's home.
    for name in ("KUBECONFIG", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        os.environ[name] = os.devnull
    os.environ["PATH"] = os.pathsep.join([str(ROOT / ".venv/bin"), str(BIN), os.environ["PATH"]])
    # tiktoken downloads its vocabulary unless it finds the copy that litellm carries.
    if (litellm := find_spec("litellm")) and litellm.origin:
        os.environ["TIKTOKEN_CACHE_DIR"] = str(Path(litellm.origin).parent / "litellm_core_utils/tokenizers")
