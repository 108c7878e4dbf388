"""Generator-based operations, which let one implementation serve both sync and async callers."""
