import gc

import pytest

from jsrepl.runtime import ReplSession


def pytest_collectreport():
    """Otherwise collections walk the imports of earlier test modules again and again, for seconds in all."""
    gc.freeze()


def pytest_collection_finish():
    """Otherwise every full collection walks all that the tests have imported, for about a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def session():
    with ReplSession() as session:
        yield session
