"""CSV and its relatives, as people save them. A doubtful file is refused, not guessed at."""
