import pytest
from hypothesis import HealthCheck, settings

import tinynet
from tinynet import kernels

# The same examples on every run. `--hypothesis-profile explore` draws new ones, and more.
settings.register_profile(
    "suite",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile(
    "explore", settings.get_profile("suite"), derandomize=False, max_examples=300
)
settings.load_profile("suite")


@pytest.fixture(autouse=True)
def seeded():
    tinynet.random.seed(0)


@pytest.fixture(params=["reference", "kernels"])
def path(request):
    """Run the test on each forced path. The value is that path's name."""
    assert request.param == "reference" or kernels.available(), "llvmlite is not installed"
    with kernels.force(request.param) as ran:
        yield request.param
    assert request.param == "kernels" or not ran
