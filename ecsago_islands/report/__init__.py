"""One self-contained HTML page of a result: inline SVG, and no script."""
