"""A module or folder for each input format. Every reader returns a `Table`."""
