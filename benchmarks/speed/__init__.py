"""Every speed and memory figure of docs/speed.md."""
