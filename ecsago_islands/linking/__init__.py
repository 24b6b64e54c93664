"""Joins the mixture's components wherever no valley parts them, and scores clusterings."""
