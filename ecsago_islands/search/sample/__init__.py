"""The sample that the search and the mixture work on, without duplicate rows or ties."""
