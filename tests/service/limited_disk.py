"""Simulation of a full disk."""

import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress


class TmpfsDisk:
    """A small dedicated file system."""

    def __init__(self, path):
        self.path = path

    def fill(self, _):
        with suppress(OSError), (self.path / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))

    def free(self, _):
        (self.path / "filler").unlink()


class FileSizeLimitDisk(TmpfsDisk):
    """The fallback without permission to mount: RLIMIT_FSIZE on the replica's process."""

    def fill(self, replica, max_file_bytes=16 << 10):
        with suppress(ProcessLookupError):
            resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, (max_file_bytes, resource.RLIM_INFINITY))

    def free(self, replica):
        self.fill(replica, resource.RLIM_INFINITY)


@contextmanager
def create_limited_disk(path):
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield FileSizeLimitDisk(path)
        return
    try:
        yield TmpfsDisk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
