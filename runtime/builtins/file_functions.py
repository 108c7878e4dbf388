"""The file functions' declarations, arguments and results, for every front end.

Each is a call of a file tool, `read_file`, `write_file` or `ls`, with options of its own. A front end only moves the
bytes: toolsets/files.py does so for a session, and middleware/builtins/file_calls.py for an agent.
"""

__lazy_modules__ = [
    "jsrepl.runtime.builtins.rows.formats",
    "jsrepl.runtime.builtins.rows.request",
    "jsrepl.runtime.builtins.rows.writing",
]

import abc
import base64
import contextlib
import itertools
import json
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from jsrepl.runtime.builtins.archives import detect_compression
from jsrepl.runtime.builtins.file_text import (
    COMPRESSED_EXTENSIONS,
    MAX_FILE_BYTES,
    WORKBOOK_EXTENSIONS,
    FileError,
    decode_file,
    decompress_file,
    get_encoding,
    iterate_lines,
)
from jsrepl.runtime.builtins.option_rules import COUNT, TEXT, OptionRule, check_options, split_text_and_options
from jsrepl.runtime.builtins.rows.formats import extract_table_text, parse_table
from jsrepl.runtime.builtins.rows.request import RowsRequest
from jsrepl.runtime.builtins.rows.writing import build_workbook, is_sheet_name, serialize_rows
from jsrepl.runtime.limits import MIB
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult

# A deepagents backend's name for a failure, as Node's code and in words.
_FAILURES = {
    "file_not_found": ("ENOENT", "File '{}' not found."),
    "is_directory": ("EISDIR", "File '{}' is a directory."),
    "path_not_found": ("ENOENT", "Directory '{}' not found."),
    "not_a_directory": ("ENOTDIR", "'{}' is a file, not a directory."),
}
_BINARY_ENCODINGS = ("base64", "bytes")
_ENCODING = OptionRule('a string, such as "windows-1252" for text that is not UTF-8', TEXT.accepts)


class FileFunction(abc.ABC):
    """A global function of the cell that accesses one path."""

    function: str  # As code calls it.
    tool_name: str  # The file tool that it is a call of.
    path_argument = "file_path"  # The name of that tool's argument.
    declaration: str  # Its TypeScript, for the prompt.
    read_only: bool  # Whether it has no side effects.
    option_rules: Mapping[str, OptionRule] = {}

    @abc.abstractmethod
    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the file tool's arguments, and the function's own options. Raises BadArgumentsError."""

    def parse_edited_arguments(self, edited: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Validates a reviewer's replacement for both results of `parse_arguments`. Raises BadArgumentsError."""
        options = dict(edited)
        return self.parse_arguments(options.pop(self.path_argument, None), options)


class FileReader(FileFunction):
    """Reads in two steps, between which an agent's middleware may redact the content."""

    tool_name, read_only = "read_file", True

    def __init__(self, memory_limit: int) -> None:
        self.memory_limit = memory_limit

    def extract_content(self, args: Mapping[str, Any], options: Mapping[str, Any], data: bytes) -> str | bytes:
        """Returns the file as text, or as bytes if those are wanted and it is not text. Raises FileError."""
        if len(data) > MAX_FILE_BYTES:
            raise FileError(f"'{args['file_path']}' is larger than {MAX_FILE_BYTES // MIB} MB. Query it with a tool.")
        return self._extract_content(args, options, data)

    @abc.abstractmethod
    def _extract_content(self, args: Mapping[str, Any], options: Mapping[str, Any], data: bytes) -> str | bytes: ...

    @abc.abstractmethod
    def build_result(self, args: Mapping[str, Any], options: Mapping[str, Any], content: str | bytes) -> CallResult:
        """Returns what code gets for the content. Raises FileError."""


_READ_FILE_RULES = {"encoding": _ENCODING, "offset": COUNT, "limit": COUNT}


class ReadFile(FileReader):
    """`readFile`: a file's text, some of its lines, or its bytes."""

    function = "readFile"
    declaration = """\
/** Text, also of .gz. `encoding` may be "bytes" or "base64". `offset` and `limit` count lines from 0. */
readFile(path, options?: { encoding?, offset?, limit? }): Promise<string>"""
    option_rules = _READ_FILE_RULES

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        path, options = _parse_path_and_options(self.function, arguments, self.option_rules)
        encoding = options.pop("encoding", None)
        if encoding in _BINARY_ENCODINGS and options:
            raise BadArgumentsError(
                f"readFile's offset and limit count lines of text, so they do not go with {encoding}."
            )
        # Stored pauses have the key `base64`.
        own: dict[str, Any] = {"base64": encoding == "base64"}
        if encoding == "bytes" or (encoding not in (None, "base64") and get_encoding(encoding).name != "utf-8"):
            own["encoding"] = encoding
        return {"file_path": path, **options}, own

    def parse_edited_arguments(self, edited: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        options = dict(edited)
        if options.pop("base64", False):
            options["encoding"] = "base64"
        return super().parse_edited_arguments(options)

    def _extract_content(self, args: Mapping[str, Any], options: Mapping[str, Any], data: bytes) -> str | bytes:
        path = args["file_path"]
        if options["base64"] or options.get("encoding") == "bytes":
            _refuse_line_range(args)
            self._check_size(path, len(data) * 4 // 3)
            return data if detect_compression(data) else _decode_if_text(data)
        text = decode_file(path, decompress_file(path, data, self.memory_limit), options.get("encoding"))
        if "offset" in args or "limit" in args:
            rest = itertools.islice(iterate_lines(text), max(0, int(args.get("offset") or 0)), None)
            text = "".join(itertools.islice(rest, None if args.get("limit") is None else max(0, int(args["limit"]))))
        self._check_size(path, len(text))
        return text

    def _check_size(self, path: str, size: int) -> None:
        if size > self.memory_limit:
            raise FileError(
                f"'{path}' does not fit in the REPL's {self.memory_limit / MIB:g} MB of memory. "
                "Read text in parts, as in readFile(path, {offset: 0, limit: 10000}), which count lines."
            )

    def build_result(self, args: Mapping[str, Any], options: Mapping[str, Any], content: str | bytes) -> CallResult:
        if not (options["base64"] or options.get("encoding") == "bytes"):
            return CallResult("text", content if isinstance(content, str) else content.decode())
        data = content.encode(errors="replace") if isinstance(content, str) else content
        return CallResult.from_value(base64.b64encode(data).decode() if options["base64"] else data)


def _are_names(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(name, str) and name.strip() for name in value)


_ROWS_RULES = {
    "encoding": _ENCODING,
    "separator": OptionRule(
        "one character", lambda value: isinstance(value, str) and len(value) == 1 and value not in '"\r\n'
    ),
    "quote": OptionRule("true or false: whether double quotes enclose cells", lambda value: isinstance(value, bool)),
    "skipInvalid": OptionRule(
        "true or false: whether to skip the invalid lines of JSON Lines", lambda value: isinstance(value, bool)
    ),
    "sheet": OptionRule("a sheet's name", TEXT.accepts),
    "header": OptionRule(
        "the header's line (from 1), false for rows as arrays, or the names for a file that has no header",
        lambda value: isinstance(value, bool) or (COUNT.accepts(value) and value > 0) or _are_names(value),
    ),
    "columns": OptionRule("the names of the columns to keep", _are_names),
    "offset": COUNT,
    "limit": COUNT,
}


class ReadRows(FileReader):
    """`readRows`: a table's rows as objects."""

    function = "readRows"
    declaration = """\
/** CSV or TSV (as strings), JSON, JSON Lines or Excel. Finds separator and header. Several sheets need `sheet`. */
readRows(path, options?: { sheet?, encoding?, header?: number | string[] | false, columns?, offset?, limit? }): \
Promise<object[]>"""
    option_rules = _ROWS_RULES

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        path, options = _parse_path_and_options(self.function, arguments, self.option_rules)
        get_encoding(options.get("encoding"))
        if options.get("header") is False and "columns" in options:
            raise BadArgumentsError("With header: false, columns have no names. To give them some, pass header: [...].")
        return {"file_path": path}, options

    def _extract_content(self, args: Mapping[str, Any], options: Mapping[str, Any], data: bytes) -> str:
        _refuse_line_range(args)
        return extract_table_text(self._create_request(args, options), data)

    def build_result(self, args: Mapping[str, Any], options: Mapping[str, Any], content: str | bytes) -> CallResult:
        return parse_table(
            self._create_request(args, options), content if isinstance(content, str) else content.decode()
        )

    def _create_request(self, args: Mapping[str, Any], options: Mapping[str, Any]) -> RowsRequest:
        fields = dict(options)
        skip_invalid = fields.pop("skipInvalid", False)
        return RowsRequest(args["file_path"], self.memory_limit, skip_invalid=skip_invalid, **fields)


class FileWriter(FileFunction):
    """Writes in two steps, between which reviewers and an agent's middleware see the `content` argument."""

    tool_name, read_only = "write_file", False

    def encode_content(self, args: Mapping[str, Any], options: Mapping[str, Any]) -> str | bytes:
        """Returns the file's content: text, or bytes that are not UTF-8. Raises FileError."""
        content: str | bytes = args["content"]
        return content

    def build_result(self, path: str) -> CallResult:
        """Returns what code gets once the file is written."""
        return CallResult("text", f"Updated file {path}")


class WriteFile(FileWriter):
    """`writeFile`: its `content` argument is text, or bytes that are not UTF-8."""

    function = "writeFile"
    declaration = "writeFile(path, data: string | Uint8Array)"

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        path, content, options = (*arguments, None, None, None)[:3]
        if not isinstance(path, str) or not isinstance(content, str | bytes):
            raise BadArgumentsError(
                "Call writeFile(path, data) with a string or a Uint8Array. For a value, pass JSON.stringify(value)."
            )
        if len(arguments) > 3 or options not in (
            None,
            {},
            "utf8",
            "utf-8",
            {"encoding": "utf8"},
            {"encoding": "utf-8"},
        ):
            raise BadArgumentsError(
                "writeFile(path, data) takes no options: it replaces the file with UTF-8 text, or with the bytes of a "
                'Uint8Array, such as Buffer.from(text, "base64").'
            )
        content = _decode_if_text(content)
        if isinstance(content, str) and path.lower().endswith((*WORKBOOK_EXTENSIONS, *COMPRESSED_EXTENSIONS)):
            raise BadArgumentsError(
                f"Text in '{path}' would be a damaged file of that type. Write a workbook with "
                'writeRows("/name.xlsx", rows), and text to a name such as .csv or .txt.'
            )
        return {"file_path": path, "content": content}, {}

    def parse_edited_arguments(self, edited: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        options = dict(edited)
        return self.parse_arguments(options.pop("file_path", None), options.pop("content", None), options)


_WRITE_ROWS_USAGE = (
    "Call writeRows(path, rows) with an array of objects, one for each row. "
    "An .xlsx file also takes an array for each sheet: writeRows(path, {A: rowsA, B: rowsB})."
)
_WRITE_ROWS_RULES = {
    "columns": OptionRule("the names of the columns to write", _are_names),
    "sheet": OptionRule(
        "a name of 1 to 31 characters, without []:*?/\\",
        lambda value: is_sheet_name(value),  # The lambda keeps the import lazy.
    ),
}


class WriteRows(FileWriter):
    """`writeRows`: its `content` argument is the file's text, or for a workbook its rows as JSON."""

    function = "writeRows"
    declaration = "writeRows(path, rows: object[]) // .csv, .tsv, .jsonl or .xlsx, which also takes { [sheet]: rows }"
    option_rules = _WRITE_ROWS_RULES

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        path, rows, options = (*arguments, None, None, None)[:3]
        if not (isinstance(path, str) and isinstance(rows, list | dict)) or len(arguments) > 3:
            raise BadArgumentsError(_WRITE_ROWS_USAGE)
        if isinstance(rows, dict) and not (_is_xlsx(path) and all(isinstance(items, list) for items in rows.values())):
            raise BadArgumentsError(_WRITE_ROWS_USAGE)
        own = check_options(self.function, options, self.option_rules)
        if "sheet" in own and not _is_xlsx(path):
            raise BadArgumentsError(f"'{path}' is not an .xlsx workbook, so it has no sheets. Leave out `sheet`.")
        if "sheet" in own and isinstance(rows, dict):
            raise BadArgumentsError("The keys of writeRows' second argument name the sheets. Leave out `sheet`.")
        return {
            "file_path": path,
            "content": _decode_if_text(serialize_rows(path, rows, own.pop("columns", None))),
        }, own

    def parse_edited_arguments(self, edited: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        options = dict(edited)
        path, content = options.pop("file_path", None), options.pop("content", None)
        if not (isinstance(path, str) and isinstance(content, str)):
            raise BadArgumentsError("An edited call of writeRows takes `file_path` and `content` as strings.")
        own = check_options(self.function, options, {"sheet": _WRITE_ROWS_RULES["sheet"]})
        return {"file_path": path, "content": _decode_if_text(content)}, own

    def encode_content(self, args: Mapping[str, Any], options: Mapping[str, Any]) -> str | bytes:
        if _is_xlsx(args["file_path"]):
            return build_workbook(args["content"], options.get("sheet"))
        return super().encode_content(args, options)


def _is_xlsx(path: str) -> bool:
    return path.lower().endswith(".xlsx")


class ListFiles(FileFunction):
    """`listFiles`: the entries of one directory."""

    function, tool_name, path_argument, read_only = "listFiles", "ls", "path", True
    declaration = "listFiles(directory): Promise<{ path, isDirectory, size }[]>"

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        path, options = split_text_and_options(arguments or ("/",))
        if path is None or options or "*" in path:
            raise BadArgumentsError(
                'Call listFiles(directory), as in listFiles("/"), with no options or wildcards. '
                "Filter its entries by `path`, and call it again for each one that has `isDirectory`."
            )
        return {"path": "/" if path in ("", ".", "./") else path}, {}

    def convert_entries(self, entries: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Returns what code gets for a deepagents backend's `FileInfo` entries, ordered by path."""
        converted = [
            {
                "path": entry["path"].rstrip("/"),
                "isDirectory": entry.get("is_dir", entry["path"].endswith("/")),
                "size": entry.get("size"),
            }
            for entry in entries
        ]
        return sorted(converted, key=operator.itemgetter("path"))


def create_file_functions(memory_limit: int) -> dict[str, FileFunction]:
    """Returns the file functions by name, in the order of the prompt."""
    functions = ListFiles(), ReadFile(memory_limit), ReadRows(memory_limit), WriteFile(), WriteRows()
    return {item.function: item for item in functions}


def describe_read_failure(path: str, error: object) -> tuple[str, dict[str, str]]:
    """Returns the message for a backend's error, and the properties of the Error that code gets."""
    # `ls` puts the path before the name of the failure.
    if failure := _FAILURES.get(str(error).rpartition("': ")[2]):
        code, template = failure
        return template.format(path), {"code": code}
    return f"Cannot read '{path}': {error}", {}


def _parse_path_and_options(
    function: str, arguments: tuple[object, ...], rules: Mapping[str, OptionRule]
) -> tuple[str, dict[str, Any]]:
    path, options = split_text_and_options(arguments)
    if path is None:
        raise BadArgumentsError(f"Call {function}(path), or {function}(path, {{{', '.join(rules)}}}).")
    return path, check_options(function, {"encoding": options} if isinstance(options, str) else options, rules)


def _refuse_line_range(args: Mapping[str, Any]) -> None:
    """Raises FileError if a reviewer narrowed the read to a line range, which only `readFile` of text supports."""
    if lines := {key: args[key] for key in ("offset", "limit") if key in args}:
        raise FileError(f"The agent narrowed this read to {json.dumps(lines)}. Use readFile(path) for those lines.")


def _decode_if_text(content: str | bytes) -> str | bytes:
    if isinstance(content, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            return content.decode()
    elif not content.isascii():
        try:
            content.encode()
        except UnicodeEncodeError:
            # Half an emoji, as slice() leaves, would fail only after a disk backend had emptied the file.
            return content.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return content
