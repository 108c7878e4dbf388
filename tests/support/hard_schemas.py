"""Schemas that are easy to get wrong, each with its parameter in TypeScript and with calls that are right and wrong."""

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def create_object_schema(required=(), /, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def create_case(schema, parameter, valid, invalid=()):
    return {"inputSchema": schema, "parameter": parameter, "valid": valid, "invalid": list(invalid)}


CASES = {
    "nothing": create_case(create_object_schema(), "", [{}], [{"dryRun": True}]),
    "emptyListOfProperties": create_case({"type": "object", "properties": []}, "", [{}], [{"dryRun": True}]),
    "closed": create_case({"type": "object", "additionalProperties": False}, "", [{}], [{"dryRun": True}]),
    "noProperties": create_case({"type": "object"}, "args?: Record<string, unknown>", [{}, {"a": {"b": 1}}]),
    "emptySchema": create_case({}, "args?: Record<string, unknown>", [{}, {"a": {"b": 1}}]),
    "onlyRequired": create_case(
        {"type": "object", "required": ["a"]}, "args: { a: unknown; [key: string]: unknown }", [{"a": 1, "b": 1}], [{}]
    ),
    "referencesInConditions": create_case(
        {
            **create_object_schema(a=TEXT),
            "if": {"required": ["a"]},
            "then": {"$ref": "#/$defs/B"},
            "else": {"allOf": [create_object_schema(c=TEXT), {"$ref": "#"}]},
            "$defs": {"B": create_object_schema(b=TEXT)},
        },
        "args?: { a?: string; b?: unknown; c?: unknown }",
        [{"a": "", "b": ""}, {"c": ""}],
        [{"d": ""}],
    ),
    "unevaluatedOpen": create_case(
        {"allOf": [{**create_object_schema(a=TEXT), "additionalProperties": NUMBER}], "unevaluatedProperties": False},
        "args?: { a?: string; [key: string]: unknown }",
        [{"a": "", "b": 1}],
    ),
    "unevaluatedClosed": create_case(
        {"allOf": [create_object_schema(a=TEXT), {"type": "object"}], "unevaluatedProperties": False},
        "args?: { a?: string }",
        [{"a": ""}],
        [{"a": "", "b": 1}],
    ),
    "anything": create_case({"additionalProperties": True}, "args?: Record<string, unknown>", [{}, {"a": {"b": 1}}]),
    "rootOneOf": create_case(
        {
            "type": "object",
            "oneOf": [
                create_object_schema("ka", k={"const": 1}, a=TEXT),
                create_object_schema("kb", k={"const": 2}, b=TEXT),
            ],
        },
        "args: { k: 1; a: string } | { k: 2; b: string }",
        [{"k": 1, "a": ""}, {"k": 2, "b": ""}],
        [{"k": 1, "a": "", "b": ""}, {}],
    ),
    "rootAllOf": create_case(
        {
            "allOf": [create_object_schema("a", a=TEXT), {"$ref": "#/$defs/B"}],
            "$defs": {"B": create_object_schema(b=NUMBER)},
        },
        "args: { a: string } & { b?: number }",
        [{"a": "", "b": 1}],
        [{"a": "", "c": 1}, {"b": 1}],
    ),
    "besideAnyOf": create_case(
        {**create_object_schema(a=TEXT, b=TEXT), "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        "args: { a?: string; b?: string } & ({ a: unknown } | { b: unknown })",
        [{"a": ""}, {"a": "", "b": ""}],
        [{}, {"a": "", "c": ""}],
    ),
    "conditionsOnOneObject": create_case(
        {"anyOf": [{"properties": {"a": TEXT}}, {"properties": {"b": TEXT}}]},
        "args?: { a?: string } | { b?: string }",
        [{"a": "", "b": ""}],
        [{"c": ""}],
    ),
    "twoRefs": create_case(
        create_object_schema(
            a=create_object_schema(id=TEXT),
            b=create_object_schema(id=NUMBER),
            c={"$ref": "#/properties/a/properties/id"},
            d={"$ref": "#/properties/b/properties/id"},
        ),
        "args?: { a?: { id?: string }; b?: { id?: number }; c?: twoRefs_id; d?: twoRefs_id2 }",
        [{"c": "x", "d": 1}],
        [{"d": "x"}],
    ),
    "escapedRef": create_case(
        {
            **create_object_schema(a={"$ref": "#/definitions/x~1y%20z"}),
            "definitions": {"x/y z": create_object_schema(b=TEXT)},
        },
        "args?: { a?: { b?: string } }",
        [{"a": {"b": ""}}],
        [{"a": {"c": ""}}],
    ),
    "tuples": create_case(
        create_object_schema(
            old={"type": "array", "items": [TEXT, create_object_schema(n=NUMBER)], "additionalItems": False},
            new={"prefixItems": [TEXT, TEXT], "items": NUMBER, "minItems": 1},
        ),
        "args?: { old?: [string, { n?: number }]; new?: [string, string?, ...number[]] }",
        [{"old": ["", {"n": 1}], "new": [""]}, {"new": ["", "", 1, 2]}],
        [{"old": ["", {"m": 1}]}, {"new": ["", "", "x"]}],
    ),
    "openApi": create_case(
        create_object_schema(
            a={**TEXT, "nullable": True, "format": "date"},
            b={"type": "array", "items": {**TEXT, "format": "uri"}},
            n={"type": "integer", "default": 30},
        ),
        "args?: { a?: string /* date */ | null; b?: string /* uri */[]; /** @default 30 */ n?: number }",
        [{"a": None, "b": [""]}],
    ),
    "draft3": create_case(
        {
            "required": True,
            "properties": {"a": {**create_object_schema(b=TEXT), "required": True}, "c": {"required": False}},
        },
        "args: { a: { b?: string }; c?: unknown }",
        [{"a": {}}],
        [{}],
    ),
    "extras": create_case(
        create_object_schema(
            a={**create_object_schema(b=TEXT), "additionalProperties": create_object_schema(c=TEXT)},
            free={"type": "object"},
        ),
        "args?: { a?: { b?: string; [key: string]: unknown }; free?: Record<string, unknown> }",
        [{"a": {"b": "", "x": {"c": ""}}, "free": {"y": 1}}],
    ),
    "patterns": create_case(
        {**create_object_schema(a=TEXT), "patternProperties": {"^x-": NUMBER}, "additionalProperties": False},
        "args?: { a?: string; [key: string]: unknown }",
        [{"x-b": 1}],
    ),
    "condition": create_case(
        {**create_object_schema(a=TEXT), "if": {"required": ["a"]}, "then": create_object_schema(b=TEXT)},
        "args?: { a?: string; b?: unknown }",
        [{"a": "", "b": ""}],
        [{"c": ""}],
    ),
    "recursive": create_case(
        {
            **create_object_schema(a={"$ref": "#/$defs/J"}),
            "$defs": {"J": {"anyOf": [TEXT, {"additionalProperties": {"$ref": "#/$defs/J"}, "type": "object"}]}},
        },
        "args?: { a?: recursive_J }",
        [{"a": {"b": {"c": ""}}}],
        [{"a": {"b": []}}],
    ),
    "tree": create_case(
        create_object_schema(name=TEXT, children={"type": "array", "items": {"$ref": "#"}}),
        "args?: { name?: string; children?: tree__[] }",
        [{"children": [{"children": [{"name": ""}]}]}],
        [{"children": [{"children": [{"nam": ""}]}]}],
    ),
    "itself": create_case(
        create_object_schema(a={"$ref": "#/properties/a"}, b={"$ref": "https://example.com/b"}, c={"type": "file"}),
        "args?: { a?: itself_a; b?: unknown; c?: unknown }",
        [{"a": {"x": 1}, "b": {"x": 1}, "c": 1}],
    ),
    "hostileText": create_case(
        create_object_schema(**{"a-b\u2028": {"description": "*/ x\n```", "enum": ["```", 1, None], "format": "*/"}}),
        'args?: { /** *\\/ x \'\'\' */ "a-b\\u2028"?: "\\u0060\\u0060\\u0060" | 1 | null }',
        [{"a-b\u2028": "```"}],
        [{"a-b\u2028": "b"}],
    ),
}
