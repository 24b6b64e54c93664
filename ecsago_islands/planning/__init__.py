"""How a job will use memory, worked out before any row is loaded."""
