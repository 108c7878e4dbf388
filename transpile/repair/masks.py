"""The repairs that are plain replacements, and the quick test for whether a source needs the others.

using r = i < xs.length && xs[i] > -1
let   r = i < xs.length != xs[i] > -1
"""

import re

PLAIN_OPERATOR = b"^"
LEADING_KEYWORDS = (b"export", b"let", b"new", b"static")
# A pattern for one space or one short comment, within a line.
SPACE = rb"(?:[ \t]|/\*(?:[^*\n]|\*(?!/)){0,200}+\*/)"

_USING = re.compile(
    rb"(?<![\w$])(?:await%b++)?using(?=%b++(?!(?:of|in|instanceof|as|satisfies)[\s/])[\w$\x80-\xff])" % (SPACE, SPACE)
)
# One search for each is several times faster than one for all.
_MISREAD = [
    # `let`, `export`, `new` or `static`, then a new line, is read as a name.
    *(re.compile(rb"%b(?<![\w$]%b)[ \t]*(?:[\r\n]|/[/*])" % (word, word)) for word in LEADING_KEYWORDS),
    # `function f(): asserts {}` is read as a signature that asserts an object.
    re.compile(rb"asserts(?<![\w$]asserts)(?![ \t]*[\w$])"),
    # `new new F()()` is read as constructing something named `new`.
    re.compile(rb"new +new(?![\w$.])"),
]
_CODE_AFTER_LONG_COMMENT = re.compile(rb"\n(?:[^\n*/]|\*(?!/)|/(?!\*))*+\*/[ \t]*\S")


def mask_source(source: bytes) -> bytes:
    """Returns the source as the parser always sees it."""
    # `i < xs.length && xs[i] > -1` is read as an intersection type. `!=` cannot be part of a type.
    masked = source.replace(b"&&=", b" &=").replace(b"||=", b" |=").replace(b"&&", b"!=").replace(b"||", b"!=")
    # `using r: T = …` and `for (using r of rs)` are errors, and `using r = …` is read as an assignment.
    if b"using" in masked:
        masked = _USING.sub(lambda match: b"let".ljust(len(match[0])), masked)
    # A lone CR does not end a statement, and a no-break space hides the end of one.
    if b"\r" in masked:
        masked = re.sub(rb"\r(?!\n)", b"\n", masked)
    return masked if masked.isascii() else masked.replace(b"\xc2\xa0", b"  ")


def is_misread_silently(masked: bytes) -> bool:
    """Returns whether the source may get a wrong tree that shows no error."""
    # A line break inside a comment may end a statement.
    if b"*/" in masked and _CODE_AFTER_LONG_COMMENT.search(masked):
        return True
    return any(pattern.search(masked) for pattern in _MISREAD)


def mask_comparisons(masked: bytes, offsets: list[int]) -> bytes:
    """Hides each `<` that was read as opening type arguments, as in `f(i < n, i > -1)` and `f(a < b, c >> 1)`."""
    if not offsets:
        return masked
    copy = bytearray(masked)
    for offset in offsets:
        copy[offset : offset + 1] = PLAIN_OPERATOR
    return bytes(copy)
