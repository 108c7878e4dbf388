"""The session that every front end builds on: options, dispatch, call ids, approvals and state."""
