"""Compiles an imported file into a plain script, since the engine has no module loader that could be journalled."""
