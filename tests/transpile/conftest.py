import pytest


@pytest.fixture
def run(session):
    """Runs cells in order, none of which may fail, and gives the last one's value."""

    def run_(*cells):
        for cell in cells:
            result = session.eval(cell)
            assert result.error is None, result.text
        return result.value

    return run_
