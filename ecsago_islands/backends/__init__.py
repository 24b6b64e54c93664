"""Passes over the rows, on the CPU or the GPU. Start at `passes`, which declares them."""
