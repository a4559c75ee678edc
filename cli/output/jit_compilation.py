"""Tells the user that a first run is slow because kernels are being compiled."""

from contextlib import AbstractContextManager

from numba.core.event import Event, Listener, install_listener

from .console import print_diagnostic


def report_jit_compilation() -> AbstractContextManager[object]:
    """Print one line if a kernel is compiled within the block, and nothing if all kernels are cached."""
    return install_listener("numba:compile", _CompilationListener())


class _CompilationListener(Listener):
    has_reported = False

    def on_start(self, event: Event) -> None:
        if not self.has_reported:
            print_diagnostic("Compiling the kernels. They are cached for later runs.", style="dim")
        self.has_reported = True

    def on_end(self, event: Event) -> None:
        pass
