"""What is made of a result and its tree: edits, tables, words, samples and duplicates."""
