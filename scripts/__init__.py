"""Tools for working on thawrec. They are not part of the installed package."""
