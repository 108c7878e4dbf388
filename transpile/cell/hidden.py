"""Marks text that is inserted into a function, so that the guest can leave it out of `fn.toString()`.

The other half is runtime/js/state/source-text.js.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.parse.edits import Edits
from jsrepl.transpile.parse.nodes import find_token, get_field

_ENDS_WITH_NEW = re.compile(rb"(?<![\w$.])new\s*\Z")


def mark_hidden(text: bytes, replaces: bytes = b"") -> bytes:
    """Returns `text` between marks. `toString` shows `replaces` in its place."""
    return b"/*$<%b*/%b/*$>*/" % (replaces, text) if text or replaces else b""


def wrap_hidden(edits: Edits, start: int, end: int, before: bytes, after: bytes) -> None:
    # After a `/`, the mark would start a line comment.
    gap = b" " if before and edits.output[start - 1 : start] == b"/" else b""
    edits.wrap_span(start, end, gap + mark_hidden(before), mark_hidden(after))


def erase_visibly(edits: Edits, name: Node) -> None:
    """Erases an identifier that `toString` still shows."""
    edits.erase(name)
    edits.wrap_span(*name.byte_range, b"/*$<%b*/" % edits.get_text(name), b"/*$>*/")


def follows_new(edits: Edits, node: Node) -> bool:
    """Returns whether `new` precedes `node`, and so would take a call that is inserted there for its own."""
    return bool(_ENDS_WITH_NEW.search(edits.source, max(0, node.start_byte - 40), node.start_byte))


def can_wrap_object(edits: Edits, member: Node) -> bool:
    """Returns whether a helper's call can go around the object of the member expression `member`."""
    value = get_field(member, "object")
    # A call around part of an optional chain would end the chain early.
    return value.type != "super" and (b"?." not in edits.get_text(value) or bool(find_token(member, "optional_chain")))
