import pytest

from jsrepl.runtime import ReplSession


@pytest.fixture(params=["process", *(pytest.param(name, marks=pytest.mark.slow) for name in ("inline", "wasm"))])
def engine(request):
    return request.param


@pytest.fixture
def open_session(engine):
    """Opens sessions on each engine in turn, and closes them."""
    sessions = []

    def open_(**options):
        sessions.append(ReplSession(engine=engine, **options))
        return sessions[-1]

    yield open_
    for session in sessions:
        session.close()


@pytest.fixture
def session(open_session):
    return open_session()


@pytest.fixture
def limit_of(engine):
    """Skips a test of something that docs/security.md says an engine lacks."""

    def skip(*engines):
        if engine in engines:
            pytest.skip(f"a documented limit of the {engine} engine")

    return skip
