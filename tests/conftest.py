import gc

import pytest
from hypothesis import HealthCheck, Phase, settings
from support import gpu_problem

from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_front_steps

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


def pytest_collection_finish():
    gc.freeze()  # or each search for cycles would visit all the libraries


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gpu_problem():
        pytest.skip(gpu_problem())


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend_name(request):
    return request.param


@pytest.fixture
def steps(backend_name):
    with open_front_steps(Device(backend_name)) as opened:
        yield opened


@pytest.fixture
def tensor_cores():
    import cupy

    if int(cupy.cuda.Device().compute_capability) < 80:
        pytest.skip("needs compute capability 8.0")
