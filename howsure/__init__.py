"""How people reach a model: the command line, the page, the HTTP API, export and deploy."""
