"""An agent's tools as the runtime's tool layer sees them, and which of them code may call."""
