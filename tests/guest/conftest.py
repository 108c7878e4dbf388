import pytest


@pytest.fixture
def run(session):
    """Evaluates a cell that must succeed, under the default limits."""

    def run(code):
        result = session.eval(code)
        assert result.error is None, result.error
        return result

    return run
