import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test reads or writes the user's cache, or finds the user's cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHARDGRAD_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SHARDGRAD_HOME", str(tmp_path_factory.mktemp("home")))
        for name in {"RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"} & os.environ.keys():
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def shared_data():
    """A folder of public data sets beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
