"""Training a network from random weights."""
