"""The evolutionary search: islands of candidate clusters that breed, restart and migrate."""
