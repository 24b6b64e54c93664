"""From an input's values to the float32 rows that backends hold, and the sample of them."""
