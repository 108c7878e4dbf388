"""One member of a class, as the skips a class see it."""

from tree_sitter import Node


class Member:
    """A method or a field that stays in the output."""

    def __init__(self, node: Node, decorators: list[Node], kind: str) -> None:
        self.node = node
        self.name = node
        self.decorators = decorators
        self.kind = kind
        self.is_static = False
