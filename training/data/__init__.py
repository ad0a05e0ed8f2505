"""From a source to a manifest of its images."""
