"""Reading the input, and preparing it for the backends."""
