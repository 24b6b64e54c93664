"""What a run produces, and its file."""
