"""In `jsrepl mcp`, a permission or an approval to write files covers both `writeFile` and `writeRows`."""

import pytest

mcp_types = pytest.importorskip("mcp.types")
pytestmark = pytest.mark.slow

WRITES = "await writeFile('/a.txt', ''); await writeRows('/a.csv', [{n: 1}])"


@pytest.mark.parametrize("name", ["writeFile", "writeRows", "write_file"])
async def test_the_allow_flag_covers_both_functions(open_client, tmp_path, name):
    async with open_client({}, allow=[name], root=tmp_path) as client:
        assert "Updated file /a.csv" in await client.run(WRITES)


async def test_an_approval_for_the_cell_covers_both_functions(open_client, tmp_path):
    questions = []

    async def approve_cell(context, params):
        questions.append(params.message)
        return mcp_types.ElicitResult(action="accept", content={"rest_of_cell": True})

    async with open_client({}, root=tmp_path, elicitation_callback=approve_cell) as client:
        assert "Updated file /a.csv" in await client.run(WRITES)
    assert len(questions) == 1
