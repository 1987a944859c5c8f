import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CLIMOP_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("no real data: set CLIMOP_TEST_DATA to the folder that holds it")
    return folder
