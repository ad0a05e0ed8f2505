"""Which images are one picture, and which show one thing or scene."""
