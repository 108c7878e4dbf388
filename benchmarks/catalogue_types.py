"""Check the signatures of a catalogue of MCP tools with tsc.

    python benchmarks/catalogue_types.py CATALOGUE.json [TSC]

The catalogue is a list of tools, as `tools/list` gives them. Each signature must compile. Arguments made from its
schema, and confirmed by jsonschema, must pass both tsc and jsrepl's own check; with a key added, both must refuse them.
A tool may bring its own arguments, under `valid` and `invalid`. TSC is the compiler's path, by default `tsc`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator

from jsrepl.runtime.tools.arguments import BadArgumentsError, check_keys, check_values
from jsrepl.runtime.tools.mcp import build_mcp_spec
from jsrepl.runtime.tools.signatures import format_signature
from jsrepl.runtime.tools.spec import ToolSpec

VARIANTS = 4


def create_sample(schema: dict[str, Any], variant: int) -> Any:
    """A value that probably fits. Variant 0 has only required keys, and the rest take a union's options in turn."""

    def pick_option(options: list[Any]) -> Any:
        return options[variant % len(options)]

    if "const" in schema or "enum" in schema:
        return pick_option(schema.get("enum") or [schema["const"]])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return create_sample({**schema, "anyOf": None, "oneOf": None, **pick_option(options)}, variant)
    kind = schema.get("type", "string")
    kind = pick_option(kind) if isinstance(kind, list) else kind
    if kind == "object":
        fields = schema.get("properties", {}).items()
        return {
            name: create_sample(field, variant)
            for name, field in fields
            if variant or name in schema.get("required", ())
        }
    if kind == "array":
        return [create_sample(schema.get("items", {}), variant)] * max(1, schema.get("minItems", 1))
    number = schema.get("minimum", 1)
    return {"string": "x" * schema.get("minLength", 1), "boolean": True, "null": None}.get(kind, number)


def create_examples(tool: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    if "valid" in tool:
        return tool["valid"], tool.get("invalid", [])
    schema = tool["inputSchema"]
    distinct = {json.dumps(created := create_sample(schema, variant)): created for variant in range(VARIANTS)}
    valid = list(filter(Draft202012Validator(schema).is_valid, distinct.values()))
    return valid, [] if schema.get("additionalProperties") else [{**item, "notAKey": 1} for item in valid[:1]]


def is_accepted(spec: ToolSpec, arguments: dict[str, Any]) -> bool:
    try:
        check_values(spec, check_keys(spec, arguments))
    except BadArgumentsError:
        return False
    return True


def main(catalogue: str, tsc: str = "tsc") -> int:
    tools = json.loads(Path(catalogue).read_bytes())
    lines, issues, counts = ["export {};"], [], [0, 0]
    for tool in tools:
        spec = build_mcp_spec(tool)
        *above, call = format_signature(spec, describe_fully=True).split("\n")
        lines += [*above, call.replace("tools.", "declare function tools_", 1)]
        valid, invalid = create_examples(tool)
        issues += [f"{spec.name}: no valid arguments could be made"] * (not valid)
        for is_valid, arguments in [(True, item) for item in valid] + [(False, item) for item in invalid]:
            counts[is_valid] += 1
            lines += ["// @ts-expect-error"] * (not is_valid)
            lines.append(f"{spec.function.replace('.', '_')}({json.dumps(arguments) if arguments else ''});")
            if is_accepted(spec, arguments) != is_valid:
                issues.append(f"{spec.name}: jsrepl {'refuses' if is_valid else 'accepts'} {arguments}")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "tools.ts").write_text("\n".join(lines), encoding="utf-8")
        command = [tsc, "--strict", "--noEmit", "--target", "es2022", "--lib", "es2022", "tools.ts"]
        compiled = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    issues += [compiled.stdout + compiled.stderr] * bool(compiled.returncode)
    print(
        *issues, f"{len(tools)} tools, {counts[1]} valid and {counts[0]} invalid calls: {len(issues)} faults", sep="\n"
    )
    return bool(issues)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
