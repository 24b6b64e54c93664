"""The table that every reader returns: its values, and the roles of its columns."""
