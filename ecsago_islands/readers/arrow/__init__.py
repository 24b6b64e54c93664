"""Parquet, and Arrow's own files and streams."""
