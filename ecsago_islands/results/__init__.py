"""The files that the product writes, and reading them back."""
