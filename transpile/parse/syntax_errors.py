"""Builds the error for a tree that cannot be repaired. It names the first token that no valid program could have."""

import re

from tree_sitter import LogType, Node

from jsrepl.transpile.errors import TranspileError, create_error_at
from jsrepl.transpile.parse.advice import suggest_fix
from jsrepl.transpile.parse.grammar import trace_parser
from jsrepl.transpile.parse.lexer import Lexer

# Listening to the parser is slow, so it covers only this many bytes.
_WINDOW = 20_000


def build_syntax_error(source: bytes, masked: bytes, root: Node) -> TranspileError:
    if (fence := _find_stray_fence(masked)) is not None:
        return create_error_at(
            source, fence, "Send the code alone: a fence is dropped only when it surrounds the whole cell"
        )
    statement, innermost = _find_first_error(root)
    offset = _find_failure_offset(masked, statement.start_byte)
    if offset is None:
        offset = innermost.start_byte
    at = Lexer(masked, statement.start_byte, reads_regexes=True)
    opener = None
    while at.token and at.end <= offset and not _is_unterminated(at):
        opener = at.brackets[-1] if at.brackets else None
        at.advance()
    return create_error_at(source, at.start if at.token else at.previous_end, _describe_token(source, at, opener))


def _find_stray_fence(masked: bytes) -> int | None:
    """Returns the first backtick, when it starts a Markdown fence and so cannot be inside a template literal."""
    first = masked.find(b"`")
    is_fence = masked.startswith(b"```", first) and masked[:first].rstrip(b" ").endswith(b"\n")
    return first if is_fence else None


def _find_first_error(root: Node) -> tuple[Node, Node]:
    """Returns the first top-level statement with an error, and the first error inside it."""
    path = [root]
    while broken := next((child for child in path[-1].children if child.has_error), None):
        path.append(broken)
    statement = root if root.is_error or len(path) == 1 else path[1]
    # Recovery may have split the start of the statement off.
    return statement.prev_sibling or statement, path[-1]


def _find_failure_offset(masked: bytes, start: int) -> int | None:
    """Returns the end of the last token that the parser accepted.

    The tree shows only how it recovered, often far away.
    """
    window = masked[start : start + _WINDOW]
    step = ""
    dead_ends: list[str] = []
    has_failed = False

    def on_log(_kind: LogType, message: str) -> None:
        nonlocal step, has_failed
        if has_failed:
            return
        if message.startswith("process"):
            step = message
        elif message.startswith("detect_error"):
            dead_ends.append(step)
        elif message.startswith("resume"):
            has_failed = True

    trace_parser(window, on_log)
    points = [(int(match[1]), int(match[2])) for end in dead_ends if (match := re.search(r"row:(\d+), col:(\d+)", end))]
    if not has_failed or not points:
        return None
    row, column = max(points)
    offset = sum(len(line) + 1 for line in window.split(b"\n")[:row]) + column
    is_cut_off = start + _WINDOW < len(masked) and offset > _WINDOW * 0.9
    return None if is_cut_off else start + offset


def _is_unterminated(at: Lexer) -> bool:
    return at.token in (b'"', b"'", b"`") or (at.token == b"}" and at.end > at.start + 1)


def _describe_token(source: bytes, at: Lexer, opener: tuple[int, bytes] | None) -> str:
    if at.token in (b'"', b"'"):
        return (
            f"Unterminated string: close it with {at.token.decode()} on this line, or use backticks for several lines"
        )
    if _is_unterminated(at):
        return "Unterminated template literal: close it with a backtick, and write \\` for a backtick inside it"
    token = source[at.start : at.end].decode(errors="replace")
    if not token and b"/*" in at.text[at.previous_end :].rpartition(b"*/")[2]:
        return "Unterminated comment: close it with `*/`"
    message = f"Unexpected `{token[:30].splitlines()[0]}`" if token.strip() else "Unexpected end of input"
    hint = suggest_fix(source, at, opener)
    return f"{message}: {hint}" if hint else message
