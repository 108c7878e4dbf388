"""One js_eval call, from the model's message to its reply."""
