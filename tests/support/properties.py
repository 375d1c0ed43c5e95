"""Property tests get the same inputs on every machine, in every checkout, and whichever other tests are run."""

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants


def fix_inputs() -> None:
    """Call it before any test is imported: a test's own `settings` start from the profile that is loaded then."""
    settings.register_profile(
        "fixed",
        settings.get_profile("default"),  # Hypothesis loads another where it sees a CI's variables.
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("fixed")
    # Hypothesis also draws the literals of the project's modules that happen to be imported, unless the checkout is
    # under a directory named "test" or "tests". No setting turns that off.
    providers._get_local_constants = Constants
