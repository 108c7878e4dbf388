"""The one tool layer, under every front end: specs, names, signatures, arguments and values."""
