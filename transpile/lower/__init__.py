"""Rewrites what has a meaning at run time and that QuickJS lacks: enums, namespaces, decorators and the like."""
