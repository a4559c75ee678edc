"""The `thawrec` command line."""
