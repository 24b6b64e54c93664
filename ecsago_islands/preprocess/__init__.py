"""From a table's values to the float32 rows that backends hold. Nothing here clusters."""
