import pytest

from tests.daemon.helpers import MediaFixtures


@pytest.fixture(scope="session")
def media_fixtures(tmp_path_factory):
    return MediaFixtures(tmp_path_factory.mktemp("media_fixtures"))
