"""Find Java, Kafka's jars and Redis, downloading missing ones into a per-user cache without root privileges."""

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from .process import StackError

CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "thawrec"
POM = Path(__file__).with_name("pom.xml")
MIN_JAVA_VERSION = 25

_fetch_errors: dict[str, str] = {}  # failed downloads are not retried by every test


class ProgramUnavailableError(StackError):
    """A program is not installed and could not be fetched."""


def run_command(*command: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    """Run `command`, and return its combined stdout and stderr. Raise `StackError` if it fails."""
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env, cwd=cwd
    )
    if result.returncode:
        raise StackError(f"`{shlex.join(map(str, command))}` failed:\n{result.stdout[-2000:]}")
    return result.stdout


@cache
def find_java() -> str:
    path = shutil.which("java")
    if path and _get_java_version(path) >= MIN_JAVA_VERSION:
        return path
    return _install_from_conda_forge(
        "java", f"openjdk={MIN_JAVA_VERSION}", f"The local Kafka needs Java {MIN_JAVA_VERSION} or later"
    )


def run_maven_dependency_goal(goal: str, *arguments: str | Path) -> None:
    """Run `goal` of Maven's dependency plugin, which downloads from Maven Central."""
    env = os.environ | {"PATH": os.pathsep.join([str(Path(find_java()).parent), *os.get_exec_path()])}
    maven = shutil.which("mvn") or _install_from_conda_forge("mvn", "maven", "Fetching Kafka's jars needs Maven")
    plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
    run_command(maven, "--batch-mode", "--quiet", "--file", POM, f"{plugin}:{goal}", *arguments, env=env)


@cache
def get_kafka_classpath() -> str:
    def download_jars(directory: Path) -> None:
        run_maven_dependency_goal("copy-dependencies", f"-DoutputDirectory={directory}")

    return str(get_cached_directory(f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}", download_jars) / "*")


@cache
def find_redis_server() -> str:
    if path := shutil.which("redis-server"):
        return path
    if shutil.which("apt-get") and not _find_conda():
        return str(get_cached_directory("debian-redis", _unpack_debian_redis) / "redis-server")
    return _install_from_conda_forge("redis-server", "redis-server", "redis-server is needed")


def _get_java_version(program: str) -> int:
    banner = subprocess.run([program, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    return int(version[1]) if version else 0


def get_cached_directory(name: str, fetch: Callable[[Path], object]) -> Path:
    """Return the cache directory `name`, calling `fetch` to fill it once. Safe for concurrent processes."""
    if name in _fetch_errors:
        raise ProgramUnavailableError(_fetch_errors[name])
    directory, marker = CACHE_DIRECTORY / name, CACHE_DIRECTORY / f"{name}.complete"
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with (CACHE_DIRECTORY / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (marker.exists() and directory.exists()):
            print(f"Fetching {name} into {CACHE_DIRECTORY} (once)", file=sys.stderr)
            shutil.rmtree(directory, ignore_errors=True)
            try:
                fetch(directory)
            except StackError as error:
                _fetch_errors[name] = f"Could not fetch {name}: {error}"
                raise ProgramUnavailableError(_fetch_errors[name]) from error
            marker.touch()
    return directory


def _find_conda() -> str | None:
    return shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")


def _install_from_conda_forge(program: str, package: str, requirement: str) -> str:
    conda = _find_conda()
    if not conda:
        raise ProgramUnavailableError(
            f"{requirement}, and none is on PATH. Install it, or install micromamba to have it fetched."
        )
    create = [conda, "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", package]
    return str(
        get_cached_directory(
            f"conda-{package.replace('=', '-')}", lambda directory: run_command(*create, "--prefix", directory)
        )
        / "bin"
        / program
    )


def _unpack_debian_redis(directory: Path) -> None:
    """Unpack the distribution's build and the libraries it lacks, leaving the system's packages as they are."""
    lists, archives, root = directory / "lists", directory / "archives", directory / "root"
    for apt_directory in (lists, archives):
        (apt_directory / "partial").mkdir(parents=True)
    options = [f"Dir::State::lists={lists}", f"Dir::Cache={directory}", "Debug::NoLocking=1"]
    apt = ["apt-get", *(argument for option in options for argument in ("-o", option))]
    run_command(*apt, "update")
    run_command(
        *apt,
        "install",
        "--yes",
        "--download-only",
        "--reinstall",
        "--no-install-recommends",
        "redis-server",
        "redis-tools",
    )
    for package in archives.glob("*.deb"):
        run_command("dpkg", "--extract", package, root)
    shutil.rmtree(lists)
    libraries = shlex.quote(os.pathsep.join({str(library.parent) for library in root.rglob("*.so.*")}))
    launcher = directory / "redis-server"
    program = shlex.quote(str(root / "usr/bin/redis-server"))
    launcher.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {program} "$@"\n')
    launcher.chmod(0o755)
