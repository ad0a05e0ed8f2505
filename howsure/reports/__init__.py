"""Records as charts and self-contained pages."""
