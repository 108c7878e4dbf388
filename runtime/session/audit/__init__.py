"""What each cell did: its stored record, the list of those, and offline replay."""
