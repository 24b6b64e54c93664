"""What each subcommand does. `cli` has parsed its arguments, and turns its end into a status."""
