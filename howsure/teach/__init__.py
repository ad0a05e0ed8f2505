"""Making a model in the browser. It builds on `web`, which knows nothing of it."""
