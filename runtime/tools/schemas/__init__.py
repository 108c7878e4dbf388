"""JSON Schema: reading its keywords, flattening it, and writing it for a Python annotation."""
