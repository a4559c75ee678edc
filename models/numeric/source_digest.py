"""A hash of a module's source code, together with that of all thawrec modules that it imports."""

import re
from functools import cache
from hashlib import blake2b
from pathlib import Path

# Matching lines is far faster than parsing. Imports inside functions are skipped, since kernels cannot use them.
_RELATIVE_IMPORT = re.compile(r"^(?:lazy )?from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def compute_source_digest(path: Path) -> str:
    """Return a hexadecimal hash of the file at `path` and of the transitive closure of its relative imports."""
    visited, pending = set(), {path}
    while pending:
        visited.add(module := pending.pop())
        pending |= _scan_module(module)[1] - visited
    return blake2b(b"".join(_scan_module(module)[0] for module in sorted(visited)), digest_size=8).hexdigest()


@cache
def _scan_module(path: Path) -> tuple[bytes, set[Path]]:
    """Return the hash of the file at `path`, and the files that it imports directly."""
    source = path.read_bytes()
    candidates: set[Path] = set()
    for dots, module_name, imported_names in _RELATIVE_IMPORT.findall(source.decode()):
        module = path.parents[len(dots) - 1].joinpath(*module_name.split("."))
        if module.is_dir():
            candidates.update(module / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", imported_names)])
        else:
            candidates.add(module.with_suffix(".py"))
    return blake2b(source).digest(), set(filter(Path.is_file, candidates))
