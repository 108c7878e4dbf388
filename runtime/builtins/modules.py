"""The host's side of `import`: it compiles the files that the guest has read, and supplies the `modules` option's.

Each result is journalled, so a replay runs the very code that the import saw, whatever has become of the file since.
"""

__lazy_modules__ = ["jsrepl.transpile.modules.files"]

import functools
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.transpile import TranspileError
from jsrepl.transpile.excerpt import format_source_excerpt
from jsrepl.transpile.modules.files import compile_module

type ModulesOption = Mapping[str, str | os.PathLike[str]]

MAX_MODULE_CHARS = 4_000_000
_TYPESCRIPT = (".ts", ".mts", ".cts")
_NAME = re.compile(r"[@\w][\w@./:-]*", re.ASCII)


def check_modules(modules: ModulesOption | None) -> dict[str, Path]:
    """Returns the option, with absolute paths. Raises ValueError for a wrong one. No file is read yet."""
    if not isinstance(modules, Mapping | None):
        raise ValueError(f'modules takes a dict such as {{"lodash": "lodash.min.js"}}; got {type(modules).__name__}.')
    checked = {}
    for name, path in (modules or {}).items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise ValueError(f'modules: {name!r} is not a name that code can import, such as "lodash" or "@acme/sdk".')
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"modules[{name!r}] must be the path of a file; got {type(path).__name__}.")
        checked[name] = Path(path).expanduser().absolute()
        if not os.path.isfile(checked[name]):
            raise ValueError(
                f"modules[{name!r}] must be a library's single-file build, but {str(path)[:200]} is not a file."
            )
    return checked


def handle_compile(path: object = None, text: object = None, *_: object) -> CallResult:
    """Handles `jsrepl.compile`, which compiles one of the agent's files."""
    if not (isinstance(path, str) and isinstance(text, str)):
        raise BadArgumentsError("A module's path and text must be strings.")
    return _compile_to_result(path, text, is_typescript=path.lower().endswith(_TYPESCRIPT))


def handle_module(
    modules: Mapping[str, Path], name: object = None, loaded_version: object = None, *_: object
) -> CallResult:
    """Handles `jsrepl.module`: returns a library of the host, compiled, or null if the guest has this version."""
    if not isinstance(name, str) or name not in modules:
        return CallResult.from_error(
            "Error", _describe_unknown_module(str(name)[:200], modules), code="ERR_MODULE_NOT_FOUND"
        )
    try:
        status = modules[name].stat()
        version, result = _load_library(name, modules[name], status.st_mtime_ns, status.st_size)
    except (OSError, UnicodeDecodeError) as error:
        # The host's paths are not the model's to know.
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        return CallResult.from_error("Error", f'The host could not read its module "{name}": {cause}.')
    return CallResult.from_value(None) if version == loaded_version else result


@functools.lru_cache(maxsize=32)
def _load_library(name: str, path: Path, *_cache_key: int) -> tuple[str, CallResult]:
    data = path.read_bytes()
    version, text = hashlib.sha256(data).hexdigest()[:24], data.decode("utf-8-sig")
    if path.suffix.lower() == ".json":
        return version, CallResult(
            "text", json.dumps({"kind": "json", "requests": [], "version": version}) + "\n" + text
        )
    return version, _compile_to_result(name, text, is_typescript=path.suffix.lower() in _TYPESCRIPT, version=version)


def _compile_to_result(name: str, text: str, *, is_typescript: bool, **facts: str) -> CallResult:
    """Returns a line of JSON with the module's facts, then its script."""
    if len(text) > MAX_MODULE_CHARS:
        return CallResult.from_error(
            "RangeError", f"{name} has more than {MAX_MODULE_CHARS:,} characters: too large to import."
        )
    try:
        module = compile_module(text, is_typescript=is_typescript)
    except TranspileError as error:
        excerpt = format_source_excerpt(error.source_line, error.column)
        return CallResult.from_error("SyntaxError", f"{name}:{error.line}:{error.column}: {error.message}\n{excerpt}")
    return CallResult("text", f"{json.dumps(module.facts | facts)}\n{module.script}")


def _describe_unknown_module(name: str, modules: Mapping[str, Path]) -> str:
    plain = name.removeprefix("node:").partition("/")[0]
    if plain in ("fs", "path", "os", "readline", "stream"):
        advice = "For files, use readFile(path) and writeFile(path, text)."
    elif plain in ("crypto", "buffer", "url", "util", "timers"):
        advice = "crypto, Buffer, URL, TextEncoder and setTimeout are globals, and need no import."
    elif re.search(r"\.([cm]?[jt]s|json)$", name) and "://" not in name:
        advice = f'A file\'s path starts with / or ./, as in "/{name}".'
    else:
        advice = "There is no npm and no network: use tools.*, readFile, or plain JavaScript."
    offered = f" These can be imported: {', '.join(modules)}." if modules else ""
    return f'There is no module "{name}". {advice}{offered}'
