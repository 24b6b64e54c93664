"""Writes files whole or not at all, and reads files that may be damaged."""
