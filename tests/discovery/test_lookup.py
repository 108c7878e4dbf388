"""Search, describe and the listing of tools, on specs alone."""

import re

import pytest

from jsrepl.runtime.discovery.listing import build_tool_listing
from jsrepl.runtime.discovery.lookup import describe_tool, search_tools
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.inferred_types import infer_result_type
from jsrepl.runtime.tools.spec import ToolSpec


def create_spec(name, description="", /, *, returns=None, group="", **properties):
    return ToolSpec(name, description, {"type": "object", "properties": properties}, returns, group)


def index_by_function(*specs):
    return {spec.function: spec for spec in specs}


SPECS = index_by_function(
    create_spec("create_branch", "Creates a branch in a GitHub repository.\n\nIt starts from the default branch."),
    create_spec("list_branches", "Lists the branches of a repository."),
    create_spec("listPullRequests"),
    create_spec("run", "Runs an action.", method={"enum": ["cancel_workflow"]}, to={"description": "A postcode."}),
    create_spec("maps_weather", "根据城市名称查询指定城市的天气"),
    create_spec("maps_route", "规划两地之间的驾车路线"),
    create_spec("count", "Counts things.", returns={"type": "integer"}, group="warehouse"),
)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("I want to be creating branches", "createBranch"),
        ("github", "createBranch"),
        ("pull request", "listPullRequests"),
        ("open PRs", "listPullRequests"),
        ("make a branch", "createBranch"),
        ("tools.listBranches", "listBranches"),
        ("cancel a workflow", "run"),
        ("postcodes", "run"),
        ("warehouse", "count"),
        ("北京今天天气怎么样", "mapsWeather"),
        ("从上海开车到杭州的路线", "mapsRoute"),
        ('name:count AND NOT "things" -(* ^2 \ud800', "count"),
    ],
)
def test_search_ranks_names_descriptions_and_parameters(query, best):
    assert search_tools(SPECS, {}, query)[0]["name"] == f"tools.{best}"


def test_a_tool_whose_whole_name_is_in_the_query_outranks_partial_matches():
    specs = index_by_function(
        create_spec("git_commit", "Records changes to the repository"),
        create_spec("git_add", "Adds file contents to the staging area"),
        create_spec("git_show", "Shows the contents of a commit"),
        create_spec("git_log", "Shows the commit logs"),
        create_spec("git_diff", "Shows differences between branches or commits"),
        create_spec("git_status", "Shows the working tree status"),
        *(create_spec(f"other{index}") for index in range(20)),
    )
    results = search_tools(specs, {}, "git add commit show", {"limit": 3})
    assert {result["name"] for result in results} == {"tools.gitAdd", "tools.gitCommit", "tools.gitShow"}


def test_what_search_gives():
    assert search_tools(SPECS, {}, "create branch", {"limit": 1}) == [
        {
            "name": "tools.createBranch",
            "description": "Creates a branch in a GitHub repository.",
            "signature": "tools.createBranch(): Promise<unknown>",
        }
    ]
    assert (
        search_tools(SPECS, {}, "zebra") == search_tools(SPECS, {}, "of the ?") == search_tools({}, {}, "branch") == []
    )


@pytest.mark.parametrize(
    "arguments", [(), (" ",), ({"query": "a"},), ("a", 5), ("a", {"top": 1}), ("a", {"limit": 0}), ("a" * 5000,)]
)
def test_a_wrong_search_says_how_to_search(arguments):
    with pytest.raises(BadArgumentsError, match=r"jsrepl\.search"):
        search_tools(SPECS, {}, *arguments)


@pytest.mark.parametrize("name", ["createBranch", "tools.createBranch", "create_branch"])
def test_describe_gives_the_whole_signature(name):
    assert "It starts from the default branch." in describe_tool(SPECS, {}, name)


def test_describe_names_the_nearest_tools():
    with pytest.raises(BadArgumentsError, match=r"nearest are tools\.createBranch"):
        describe_tool(SPECS, {}, "createBranches")


def test_a_learnt_shape_stands_in_for_an_undeclared_result_only():
    shapes = dict.fromkeys(SPECS, infer_result_type(None, CallResult.from_value({"ref": "main"})))
    assert describe_tool(SPECS, shapes, "createBranch").endswith("Promise<{ ref: string }>")
    assert search_tools(SPECS, shapes, "create")[0]["signature"].endswith("Promise<{ ref: string }>")
    assert describe_tool(SPECS, shapes, "count").endswith("Promise<number>")


@pytest.mark.parametrize(
    ("returns", "is_replaced"),
    [
        ({"type": "string"}, True),
        ({"type": "object", "additionalProperties": True}, True),
        ({"anyOf": [{"type": "array", "items": {"type": "object"}}, {"type": "null"}]}, True),
        ({"type": "object", "additionalProperties": {"type": "string"}}, False),
        ({"type": "array", "items": {"properties": {"id": {}}}}, False),
    ],
)
def test_a_declared_result_that_names_no_fields_gives_way_too(returns, is_replaced):
    shapes = {"tools.f": infer_result_type(None, CallResult.from_value({"ref": "main"}))}
    assert ("ref" in describe_tool(index_by_function(create_spec("f", returns=returns)), shapes, "f")) == is_replaced


def test_a_long_signature_keeps_its_fields_and_loses_their_descriptions():
    specs = index_by_function(
        create_spec("find", "Finds.", glob={"enum": ["/** a */"], "description": 'A "pattern. ' * 60})
    )
    expected = 'tools.find(args?: { glob?: "/** a */" }): Promise<unknown> // jsrepl.describe explains the fields'
    assert search_tools(specs, {}, "find")[0]["signature"] == expected
    assert describe_tool(specs, {}, "find").count("pattern") == 60


def test_signatures_give_way_to_an_index_past_the_budget():
    complete = build_tool_listing(SPECS)
    assert all(function in complete for function in SPECS)
    assert "jsrepl.search" not in complete
    heading, *index = build_tool_listing(SPECS, max_chars=300).splitlines()
    assert "7 functions" in heading
    assert "jsrepl.search" in heading
    assert index == [
        "- list* (2): listBranches, listPullRequests",
        "- maps* (2): mapsRoute, mapsWeather",
        "- warehouse (1): count",
        "- others (2): createBranch, run",
    ]


@pytest.mark.parametrize("servers", [1, 40, 2500])
@pytest.mark.parametrize("budget", [0, 100, 8000])
def test_the_index_keeps_to_the_budget_and_accounts_for_every_group(servers, budget):
    specs = index_by_function(*(create_spec(f"tool_{n}", group=f"server{n % servers}") for n in range(5000)))
    _, _, index = build_tool_listing(specs, max_chars=budget).partition("\n")
    assert len(index) <= budget
    if budget:
        left_out = re.search(r"and ([\d,]+) more groups", index)
        assert index.count("- server") + (int(left_out[1].replace(",", "")) if left_out else 0) == servers


@pytest.mark.parametrize("budget", [300, 8000])
def test_a_deferred_tool_is_counted_and_not_named(budget):
    listing = build_tool_listing(SPECS, max_chars=budget, deferred={"tools.createBranch"})
    assert "createBranch" not in listing
    assert "jsrepl.search" in listing


@pytest.mark.parametrize(
    ("tool_count", "max_chars", "expected"),
    [
        (16, 8000, "/** Cancels order 0. It needs a confirmation. It needs"),
        (16, 1800, "/** Cancels order 0.… */"),
        (16, 1200, "```ts\ntools.cancel0(args?: { id?: string })"),
        (5, 1000, "/** Cancels order 0. It needs"),
        (50, 1000, "signatures are not shown"),
    ],
)
def test_descriptions_are_truncated_before_signatures_are_omitted(tool_count, max_chars, expected):
    description, field = (
        "Cancels order {}. " + "It needs a confirmation. " * 40,
        {"type": "string", "description": "An id. " * 50},
    )
    specs = index_by_function(*(create_spec(f"cancel_{n}", description.format(n), id=field) for n in range(tool_count)))
    listing = build_tool_listing(specs, max_chars=max_chars)
    assert expected in listing and "jsrepl.describe" in listing
    assert len(listing) <= max_chars
    assert listing.count("Promise<") == (tool_count if tool_count < 50 else 0)
