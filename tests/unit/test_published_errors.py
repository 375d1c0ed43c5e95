import errno
import os
from pathlib import Path

import pytest

from learnpolicy.flush.result import describe
from learnpolicy.store.errors import explained
from learnpolicy_operator.run.errors import explain


@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO])
def test_a_store_error_is_published_without_its_path_which_names_a_user(number):
    error = explained("read", Path("private/bob/persona.json"), OSError(number, os.strerror(number)))
    for published in (describe(error), str(explain(error, "A store"))):
        assert os.strerror(number) in published
        assert "bob" not in published
