"""Ranks: their launcher, devices, messages and memory, and the rows that they hold."""
