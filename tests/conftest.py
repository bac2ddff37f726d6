import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

KERNEL_TESTS = (
    "splits",
    "cases",
    "prediction",
    "options",
    "shortcuts",
    "sparse",
    "categories",
    "inspection_shap",
    "inspection_out_of_bag",
    "inspection_dependence",
    "uncertainty_quantiles",
    "proximity",
)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_").startswith(KERNEL_TESTS):
            item.add_marker(pytest.mark.kernels)
