"""What runs inside a worker. It imports nothing else of jsrepl, so that a fork server starts fast and stays small."""
