import pytest

from monitor.outputs import EventLog
from tests.outputs.helpers import make_zeromq_settings


@pytest.fixture
def log(tmp_path):
    with EventLog(tmp_path) as log:
        yield log


@pytest.fixture
def zeromq():
    return make_zeromq_settings()
