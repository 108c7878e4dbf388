"""`jsrepl.search` and `jsrepl.describe`: how code finds a tool and reads its signature.

Both take the cell's tools and the result types that were inferred in its conversation, each by function name, and then
the arguments as code gave them.
"""

__lazy_modules__ = ["jsrepl.runtime.discovery.ranking"]

import re
from collections.abc import Mapping

from jsrepl.runtime.discovery.embeddings import Embedder
from jsrepl.runtime.discovery.ranking import rank_tools
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.inferred_types import InferredType, format_type
from jsrepl.runtime.tools.names import TOOL_PREFIX, to_camel_case
from jsrepl.runtime.tools.schemas import keywords
from jsrepl.runtime.tools.signatures import format_signature
from jsrepl.runtime.tools.spec import ToolSpec

_DEFAULT_LIMIT = 5
_MAX_LIMIT = 100
_MAX_QUERY_CHARS = 2000
_SUMMARY_CHARS = 200
# So that five results usually fit in a reply. One that is truncated there loses the middle of its parameters.
_SIGNATURE_CHARS = 500
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|/\*\*.*?\*/\s?')
_TOOL_COMMENT = re.compile(r"^/\*\*.*\n", re.MULTILINE)


def search_tools(
    specs: Mapping[str, ToolSpec],
    inferred_types: Mapping[str, InferredType],
    *arguments: object,
    embedder: Embedder | None = None,
) -> list[dict[str, str]]:
    """Returns the tools that match best, each as `{name, description, signature}`.

    Raises BadArgumentsError unless it is given a query, and perhaps `{limit}`.
    """
    query, options = (*arguments, None, None)[:2]
    options = {} if options is None else options
    if not (isinstance(query, str) and query.strip() and isinstance(options, dict) and options.keys() <= {"limit"}):
        raise BadArgumentsError('Call it as jsrepl.search("a few keywords", { limit: 5 }). The limit is optional.')
    limit = options.get("limit", _DEFAULT_LIMIT)
    if type(limit) is not int or not 1 <= limit <= _MAX_LIMIT:
        raise BadArgumentsError(f"jsrepl.search takes a limit from 1 to {_MAX_LIMIT}.")
    if len(query) > _MAX_QUERY_CHARS:
        raise BadArgumentsError(f"jsrepl.search takes a query of up to {_MAX_QUERY_CHARS:,} characters.")
    return [
        {
            "name": spec.function,
            "description": _summarize(spec.description),
            "signature": _shorten_signature(_format_inferred_signature(spec, inferred_types, describe_fully=False)),
        }
        for spec in _find_matches(specs, query, limit, embedder)
    ]


def describe_tool(specs: Mapping[str, ToolSpec], inferred_types: Mapping[str, InferredType], *arguments: object) -> str:
    """Returns the whole signature of the tool that is named as `getScore`, `tools.getScore` or `get_score`.

    Raises BadArgumentsError, with the closest names, if there is no such tool.
    """
    name = arguments[0] if arguments else None
    if not isinstance(name, str) or len(name) > _MAX_QUERY_CHARS:
        raise BadArgumentsError('Pass jsrepl.describe the name of one tool, as a string: jsrepl.describe("getScore").')
    if spec := _find_by_name(specs, name):
        return _format_inferred_signature(spec, inferred_types, describe_fully=True)
    closest = ", ".join(spec.function for spec in _find_matches(specs, name.removeprefix(TOOL_PREFIX), 3))
    hint = f"The nearest are {closest}." if closest else "Look for it with jsrepl.search."
    raise BadArgumentsError(f"There is no tool {name!r}. {hint}")


def _find_by_name(specs: Mapping[str, ToolSpec], name: str) -> ToolSpec | None:
    return specs.get(TOOL_PREFIX + to_camel_case(name.strip().removeprefix(TOOL_PREFIX)))


def _find_matches(
    specs: Mapping[str, ToolSpec], query: str, limit: int, embedder: Embedder | None = None
) -> list[ToolSpec]:
    ranked = rank_tools(tuple(specs.values()), query, limit, embedder)
    named = _find_by_name(specs, query)
    return list(dict.fromkeys([named, *ranked]))[:limit] if named else ranked


def _format_inferred_signature(
    spec: ToolSpec, inferred_types: Mapping[str, InferredType], *, describe_fully: bool
) -> str:
    inferred = inferred_types.get(spec.function) if not spec.result_type and _is_uninformative(spec.returns) else None
    return format_signature(spec, describe_fully=describe_fully, result=format_type(inferred) if inferred else None)


def _is_uninformative(schema: object, depth: int = 0) -> bool:
    """Returns whether a declared result is such as `dict`, `list[dict] | None` or `str`, and so says less than an
    inferred type.
    """
    if not isinstance(schema, Mapping):
        return True
    if depth > 8 or "$ref" in schema or keywords.get_fields(schema, schema) or keywords.get_choices(schema):
        return False
    kinds = keywords.get_kinds(schema)
    parts = [*keywords.get_list(schema, "anyOf"), *keywords.get_list(schema, "oneOf")]
    parts += [keywords.get_extras(schema)] * ("object" in kinds) + [keywords.get_items(schema)[1]] * ("array" in kinds)
    if parts:
        return any(_is_uninformative(part, depth + 1) for part in parts)
    return not kinds or (kinds == ["string"] and depth == 0 and "format" not in schema)


def _shorten_signature(text: str) -> str:
    """Returns a signature without the tool's description, and if it is long, without those of its fields."""
    text = _TOOL_COMMENT.sub("", text)
    bare = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", text) if len(text) > _SIGNATURE_CHARS else text
    return text if bare == text else f"{bare} // jsrepl.describe explains the fields"


def _summarize(description: str) -> str:
    text = " ".join(description.strip().partition("\n\n")[0].split())
    return text if len(text) <= _SUMMARY_CHARS else f"{text[: _SUMMARY_CHARS - 1]}…"
