"""Works around the errors of the grammar, tree-sitter-typescript, which rejects some valid code and misreads more.

A repair changes a copy of the source that has the same length. Only the parser sees that copy: edits still apply to
the original. There are three rounds, each taken only if the one before leaves a tree that is broken or in doubt:

1. `masks.mask`, a few quick replacements.
2. `Repairs`, one skip all tokens.
3. `Repairs` again, with more aggressive guesses.

A repair that hides text is checked against the final tree, so a wrong guess can cause a refusal but never wrong output.
"""
