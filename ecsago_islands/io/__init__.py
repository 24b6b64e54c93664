"""Files: a reader for each input format, the result file, and checkpoints."""
