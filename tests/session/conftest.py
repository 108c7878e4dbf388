import uuid
from urllib.parse import urlencode

import psycopg
import pytest

from support.savers import get_postgres_address


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """An empty store."""
    if request.param == "sqlite":
        return str(tmp_path / "sessions.db")
    address, schema = get_postgres_address(), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(address, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    parameters = psycopg.conninfo.conninfo_to_dict(address, options=f"-csearch_path={schema}", application_name=schema)
    return f"postgresql://?{urlencode(parameters)}"
