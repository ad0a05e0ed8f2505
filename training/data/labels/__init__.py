"""From paths and tables to classes, splits and subjects. Nothing here opens a file."""
