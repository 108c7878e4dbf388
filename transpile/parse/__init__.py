"""Parses a source with tree-sitter, and holds what the passes share: the tree, the edits, and a lexer."""
