"""Opens the results and pickles of earlier releases. No new run uses this code."""
