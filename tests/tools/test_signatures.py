"""A signature is right for any JSON Schema, and agrees with the check of arguments."""

import enum
import gc
import json
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Annotated, Literal

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import BaseTool, StructuredTool, tool
from pydantic import BaseModel, ConfigDict, Field

from jsrepl.middleware.tools.specs import get_spec
from jsrepl.runtime.tools.arguments import BadArgumentsError, check_keys, check_values
from jsrepl.runtime.tools.functions import FunctionTool
from jsrepl.runtime.tools.signatures import format_signature
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.transpile import strip_types
from support.hard_schemas import CASES
from support.npm import install_packages


def get_signature_text(spec):
    return format_signature(spec, describe_fully=False)


@pytest.mark.parametrize("name", CASES)
def test_hard_schemas(name):
    spec = ToolSpec(name, "", CASES[name]["inputSchema"])
    assert get_signature_text(spec).split("\n")[-1] == f"tools.{name}({CASES[name]['parameter']}): Promise<unknown>"
    for arguments in CASES[name]["valid"]:
        check_values(spec, check_keys(spec, arguments))
    for arguments in CASES[name]["invalid"]:
        with pytest.raises(BadArgumentsError):
            check_values(spec, check_keys(spec, arguments))


@pytest.mark.slow
def test_tsc_agrees_on_the_hard_schemas(tmp_path):
    catalogue = tmp_path / "catalogue.json"
    catalogue.write_text(json.dumps([{"name": name, **case} for name, case in CASES.items()]))
    script = Path(__file__).parents[2] / "benchmarks" / "catalogue_types.py"
    command = [sys.executable, script, catalogue, install_packages("typescript") / ".bin" / "tsc"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.stdout.endswith(": 0 faults\n"), run.stdout + run.stderr


KEYWORDS = (
    "type properties required items prefixItems additionalItems additionalProperties patternProperties anyOf oneOf "
    "allOf $ref $defs enum const default format nullable description minItems maxItems if then dependencies a"
)
WORDS = st.sampled_from(["object", "array", "string", "null", "a", "#", "#/$defs/a", "#/anyOf/0", "*/", "(", True, 1])
JUNK = st.recursive(
    WORDS | st.sampled_from([None, False, -1.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS.split()), inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYWORDS.split()), JUNK, max_size=5), JUNK)
def test_no_schema_crashes_or_gives_broken_typescript(schema, value):
    spec = ToolSpec("f", "", schema, schema)
    assert not strip_types(get_signature_text(spec).replace("tools.f(", "declare function f(")).replace(";", "").strip()
    try:
        check_values(spec, check_keys(spec, {"a": value}))
    except BadArgumentsError as error:
        assert str(error).startswith("tools.f did not run. ")


def test_a_schema_nested_without_end_is_cut_off():
    schema = {"type": "string"}
    for _ in range(2000):
        schema = {"properties": {"a": schema}}
    assert "a?: unknown }" in get_signature_text(ToolSpec("f", "", schema))


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Filter(BaseModel):
    colours: list[Colour]
    limit: int | None = Field(None, description="At most */ this\nmany.")


class Node(BaseModel):
    name: str
    children: list[Node] = []


def search(where: Filter, span: tuple[int, str], order: Literal["asc", 1] = "asc") -> dict[str, list[Node]]:
    """Finds things.

    A long explanation.
    """


def upload(data: bytes, tags: list[str] | None = None, size: int = 3, note=None) -> bytes:
    """Uploads."""


def table(query: Annotated[str, "SQL."], limit: int = Field(5, description="Rows.")) -> pandas.DataFrame:
    """Queries."""


SIGNATURES = {
    search: """type searchResult_Node = { name: string; children?: searchResult_Node[] }
/** Finds things. */
tools.search(args: { where: { colours: ("red" | "blue")[]; /** At most *\\/ this many. */ limit?: number | null }; \
span: [number, string]; /** @default "asc" */ order?: "asc" | 1 }): Promise<Record<string, searchResult_Node[]>>""",
    upload: """/** Uploads. */
tools.upload(args: { data: Uint8Array | string; tags?: string[] | null; /** @default 3 */ size?: number; \
note?: unknown }): Promise<Uint8Array>""",
    table: """/** Queries. */
tools.table(args: { /** SQL. */ query: string; /** Rows. @default 5 */ limit?: number }): \
Promise<Record<string, unknown>[]>""",
}


@pytest.mark.parametrize("function", SIGNATURES)
def test_a_function_has_one_signature_in_an_agent_and_in_a_session(function):
    assert get_signature_text(get_spec(tool(function))) == SIGNATURES[function]
    assert get_signature_text(FunctionTool(function.__name__, function).spec) == SIGNATURES[function]


def test_a_spec_has_the_keys_that_the_tool_really_takes():
    class Mail(BaseModel):
        model_config = ConfigDict(extra="allow")
        sender: str = Field("me", alias="from")

    class Open(BaseTool):
        name: str = "open"
        description: str = ""

        def _run(self, a: int = 0, **kwargs):
            return kwargs

    send = tool("send", args_schema=Mail, description="Sends.")(lambda **arguments: arguments)
    assert "from?: string; [key: string]: unknown }" in get_signature_text(get_spec(send))
    assert send.invoke({"from": "you", "cc": 1}) == {"sender": "you", "cc": 1}
    assert Open().invoke(check_keys(get_spec(Open()), {"b": 1})) == {"b": 1}


def test_copies_of_a_tool_share_its_spec():
    original = tool(search)
    assert get_spec(original.model_copy()) is get_spec(original)
    assert get_spec(original.model_copy(update={"description": "Other."})).description == "Other."


def test_a_spec_does_not_keep_its_tool_alive():
    created = StructuredTool(name="f", description="", func=lambda: 1, args_schema={})
    function, spec = weakref.ref(created.func), weakref.ref(get_spec(created))
    del created
    gc.collect()
    assert (function(), spec()) == (None, None)
