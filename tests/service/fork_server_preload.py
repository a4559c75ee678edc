"""Imported once by the fork server, so that its forks inherit the loaded modules and kernels."""

import gc

import tests.service.fork_server  # noqa: F401
import thawrec.cli.commands.consume
import thawrec.consumers.startup  # noqa: F401
from thawrec.consumers.runtime.precompile import precompile_kernels
from thawrec.models.settings import ModelSettings

precompile_kernels(ModelSettings(strategy="tosocial"), (1, 5))
gc.freeze()
