"""Overwrites types, and imports of types, with spaces, so that everything else stays where it was written."""
