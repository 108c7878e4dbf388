"""The host's side of the workers: starting one, talking to it, and keeping it while it is idle."""
