"""Islands on ranks: the search, its topology and migration, and who holds which rows."""
