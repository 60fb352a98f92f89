import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; tests that ask for it skip when there is none."""
    if not os.environ.get("SCBRIDGE_DATA"):
        pytest.skip("SCBRIDGE_DATA is not set")
    return Path(os.environ["SCBRIDGE_DATA"])
