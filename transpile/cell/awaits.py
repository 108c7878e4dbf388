"""Refuses an `await` in a function that is not async, with advice. The engine would only ask for a `;`."""

from operator import attrgetter

from jsrepl.transpile.parse.nodes import FUNCTIONS, find_token, get_field
from jsrepl.transpile.parse.unit import Unit

_NOT_ASYNC = (
    "`await` is inside a function that is not `async`: put `async` before that function. "
    "For a list, write `await Promise.all(items.map(async (item) => …))` or a `for … of` loop"
)


def check_awaits(unit: Unit) -> None:
    # The nodes above the last `await`, each with whether its code may await. Sharing the path keeps this linear.
    path = [(unit.root, True)]
    for target in sorted(unit.awaits, key=attrgetter("start_byte")):
        start = target.start_byte
        while path[-1][0].end_byte <= start:
            path.pop()
        node, may_await = path[-1]
        while (child := node.child_with_descendant(target)) is not None:
            # A method's computed name and its decorators are evaluated outside it.
            if node.type in FUNCTIONS and child == get_field(node, "body"):
                may_await = find_token(node, "async") is not None
            node = child
            path.append((node, may_await))
            if node == target:
                break
        if not may_await:
            raise unit.create_error(target, _NOT_ASYNC)
