"""The two modes of `thawrec demo`."""
