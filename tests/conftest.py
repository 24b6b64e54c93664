import pytest
from hypothesis import HealthCheck, Phase, settings
from support import gpu_problem

from ecsago_islands.backends.front_steps import front_steps
from ecsago_islands.backends.passes import Device

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a whole fit takes minutes
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gpu_problem():
        pytest.skip(gpu_problem())


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend_name(request):
    return request.param


@pytest.fixture
def steps(backend_name):
    with front_steps(Device(backend_name)) as opened:
        yield opened
