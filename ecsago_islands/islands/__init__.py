"""Islands on ranks: communication, placement, topology and migration."""
