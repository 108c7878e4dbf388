"""Makes a program into a REPL cell: its top-level names persist, and it has a value."""
