"""What the middleware keeps in graph state and in the checkpointer."""
