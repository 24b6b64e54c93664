"""Small helpers that know nothing of clustering."""
