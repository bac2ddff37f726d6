import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

KERNEL_FOLDERS = {"native", "grow", "predict", "structure", "fitted", "inspection", "proximity"}
ABOUT_THE_COMPILER = {"test_cache.py", "test_compiling.py", "test_usual.py"}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in KERNEL_FOLDERS and item.path.name not in ABOUT_THE_COMPILER:
            item.add_marker(pytest.mark.kernels)
