"""One module for each subcommand, with a `CommandSettings` class and a `run_command(settings)` function.

A module's docstring is its `--help` description. Slow libraries are imported lazily, so `--help` does not load them.
"""
