"""The fixture that the tests of the gpuguard program share."""

import pytest
from cli_support import Shell


@pytest.fixture
def shell(build, tmp_path):
    return Shell(build, tmp_path)
