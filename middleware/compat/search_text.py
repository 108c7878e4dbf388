"""Reads the text of deepagents' `ls`, `glob` and `grep` back into data for code. A partial list is an error.

The text is not a promised format, so `check_search_format` first runs the tools on known files and reads their results.
"""

import ast
import functools
import re
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from deepagents.backends.protocol import BackendProtocol, GlobResult, GrepResult, LsResult
from deepagents.backends.utils import TRUNCATION_GUIDANCE
from deepagents.middleware.filesystem import GREP_TRUNCATION_NOTE, FilesystemMiddleware

from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from jsrepl.middleware.compat.tool_parts import get_tool_function

RESULT_TYPES = {
    "ls": "string[]",
    "glob": "string[]",
    "grep": "string[] /* paths */ | { path: string; line: number; text: string }[] /* output_mode content */"
    " | Record<string, number> /* output_mode count */",
}

_MATCH = re.compile(r"  (\d+): (.*)", re.DOTALL)
_LINE_WINDOW_CHARS = 2000
_TRUNCATED_LINE = re.compile(
    rf"(?:\[(\d+) chars clipped\] )?(.{{{_LINE_WINDOW_CHARS}}})(?: \[(\d+) chars clipped\])?", re.DOTALL
)


class TruncatedLine(NamedTuple):
    """A long line of a file, of which `grep` shows only a window."""

    row: int  # Among the lines of grep's text, from 0.
    path: str
    number: int  # In the file, from 1.
    start: int
    window: str
    length: int

    def restore_row(self, lines: list[str]) -> str:
        """Returns the row with the whole line, out of the file's lines.

        Raises ValueError if the file does not have it.
        """
        line = lines[self.number - 1] if self.number <= len(lines) else ""
        if len(line.rstrip("\r")) > self.length or not line.startswith(self.window, self.start):
            raise ValueError(f"Line {self.number} of {self.path} is too long for grep. Read it with readFile.")
        return f"  {self.number}: {line[: self.length]}"


def find_truncated_lines(rows: list[str]) -> Iterator[TruncatedLine]:
    """Yields those among the lines of the text that `grep` gives with `output_mode="content"`."""
    path = ""
    for index, row in enumerate(rows):
        if not (match := _MATCH.fullmatch(row)):
            path = row.removesuffix(":")
        elif len(match[2]) > _LINE_WINDOW_CHARS and (truncation := _TRUNCATED_LINE.fullmatch(match[2])):
            before, after = int(truncation[1] or 0), int(truncation[3] or 0)
            yield TruncatedLine(index, path, int(match[1]), before, truncation[2], before + _LINE_WINDOW_CHARS + after)


def parse_search(name: str, args: Mapping[str, Any], text: str) -> object:
    """Returns the data in a search tool's text.

    Raises ValueError when it is incomplete, or no longer in the tool's format.
    """
    body, _, note = text.partition("\n\n")
    if body in ("No files found", "No matches found"):
        body = ""
        note = note if note == GREP_TRUNCATION_NOTE or name != "grep" else ""
    if note == GREP_TRUNCATION_NOTE and args.get("max_count"):
        note = ""
    if note or body.endswith((f"\n{TRUNCATION_GUIDANCE}", f"{TRUNCATION_GUIDANCE!r}]")):
        raise ValueError(f"The result is incomplete. {note or 'It is too long: search one directory at a time.'}")
    try:
        if name == "grep":
            return _parse_grep(body.split("\n") if body else [], args.get("output_mode"))
        return ast.literal_eval(body or "[]")
    except SyntaxError, ValueError:
        raise ValueError(text) from None


def _parse_grep(lines: list[str], mode: str | None) -> object:
    if mode == "count":
        return {path: int(count) for path, _, count in (line.rpartition(": ") for line in lines)}
    if mode != "content":
        return lines
    matches, path = [], ""
    for line in lines:
        if match := _MATCH.fullmatch(line):
            matches.append({"path": path, "line": int(match[1]), "text": match[2]})
        else:
            path = line.removesuffix(":")
    return matches


class _ProbeBackend(BackendProtocol):
    """Answers every search with the same files, each of which has the one line `line`."""

    paths: list[str]
    line = "x" * 3 * _LINE_WINDOW_CHARS + "y" + "x" * 3 * _LINE_WINDOW_CHARS
    is_partial = False

    def ls(self, *_: Any, **__: Any) -> LsResult:
        return LsResult(entries=[{"path": path} for path in self.paths])

    def glob(self, *_: Any, **__: Any) -> GlobResult:
        return GlobResult(matches=[{"path": path} for path in self.paths], truncated=self.is_partial)

    def grep(self, *_: Any, **__: Any) -> GrepResult:
        matches: Any = [{"path": path, "line": 1, "text": self.line} for path in self.paths]
        return GrepResult(matches=matches, truncated=self.is_partial)


@functools.cache
def check_search_format() -> None:
    """Raises UnsupportedReleaseError unless what the search tools say of known files reads back as those files."""
    files = _ProbeBackend()
    tools = {tool.name: get_tool_function(tool) for tool in FilesystemMiddleware(backend=files).tools}

    def search(name: str, **args: Any) -> object:
        rows = tools[name](runtime=SimpleNamespace(tool_call_id="probe"), **args).text.split("\n")
        for truncated in list(find_truncated_lines(rows)):
            rows[truncated.row] = truncated.restore_row([files.line])
        try:
            return parse_search(name, args, "\n".join(rows))
        except ValueError:
            return None

    def run_searches(paths: list[str], is_partial: bool = False) -> list[object]:
        files.paths, files.is_partial = paths, is_partial
        modes = ("files_with_matches", "content", "count")
        grepped = [search("grep", pattern="y", output_mode=mode) for mode in modes]
        return [search("ls", path="/"), search("glob", pattern="*"), *grepped]

    one, too_long = ["/a"], [f"/{number}{'a' * 10_000}" for number in range(12)]
    try:
        is_known = (
            run_searches([]) == [[], [], [], [], {}]
            and run_searches(one) == [one, one, one, [{"path": "/a", "line": 1, "text": files.line}], {"/a": 1}]
            and run_searches(one, is_partial=True)[1:] == run_searches([], is_partial=True)[1:] == [None] * 4
            and all(answer is None or answer == too_long for answer in run_searches(too_long)[:3])
        )
    except AttributeError, KeyError, TypeError, ValueError:
        is_known = False
    if not is_known:
        raise UnsupportedReleaseError("the text of ls, glob and grep")
