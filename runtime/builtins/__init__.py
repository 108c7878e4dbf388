"""The functions that code has besides `tools.*`."""
