"""Protobuf descriptors from a registry's schemas, which are either serialized descriptors or `.proto` source."""

import base64
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import confluent_kafka.schema_registry.protobuf  # noqa: F401  # adds the built-in imports to the default pool
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

_ROOT_FILE_NAME = "thawrec-root.proto"
_SOURCE_FILE_NAME = "thawrec-source.proto"
_COMPILE_TIMEOUT_SECONDS = 60
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_BUILT_IN_IMPORT = re.compile(r"""["']((?:google/protobuf|google/type|confluent)/[\w/]+\.proto)["']""")

type _Files = dict[str, FileDescriptorProto]
"""Files by name, each after its imports."""


def build_file_descriptor(schema_text: str, references: Mapping[str, str]) -> FileDescriptor:
    """Return the descriptor of `schema_text`, in a pool of its own.

    Args:
        schema_text: A base64 `FileDescriptorProto`, or source from a registry that ignores `format=serialized`.
        references: The imported schemas by file name, each after its own imports.

    Raises:
        OSError, subprocess.SubprocessError: The compiler could not be run.
        Exception: The schema is invalid.
    """
    files: _Files = {}
    for name, text in {**references, _ROOT_FILE_NAME: schema_text}.items():
        if _BASE64.fullmatch(text):
            file = FileDescriptorProto.FromString(base64.b64decode(text))
            _add_built_in_files(list(file.dependency), files)
        else:
            _add_built_in_files(_BUILT_IN_IMPORT.findall(text), files)
            file = _compile_source(text, files)
        file.name = name
        files.setdefault(name, file)
    pool = descriptor_pool.DescriptorPool()
    for file in files.values():
        pool.Add(file)
    return pool.FindFileByName(_ROOT_FILE_NAME)


def _add_built_in_files(names: list[str], files: _Files) -> None:
    """Add those of `names` that `files` lacks. A registry lists no reference for an import such as timestamp.proto."""
    for name in names:
        if name not in files:
            file = FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
            _add_built_in_files(list(file.dependency), files)
            files[name] = file


def _compile_source(source: str, imports: _Files) -> FileDescriptorProto:
    with TemporaryDirectory() as directory:
        Path(directory, _SOURCE_FILE_NAME).write_text(source, "utf-8")
        Path(directory, "imports").write_bytes(FileDescriptorSet(file=imports.values()).SerializeToString())
        options = ["--proto_path=.", "--descriptor_set_in=imports", "--descriptor_set_out=output"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, _SOURCE_FILE_NAME]
        result = subprocess.run(command, cwd=directory, capture_output=True, timeout=_COMPILE_TIMEOUT_SECONDS)
        if result.returncode and _SOURCE_FILE_NAME.encode() in result.stderr:  # a diagnostic of the source
            raise ValueError(result.stderr.decode(errors="replace").strip())
        result.check_returncode()
        return FileDescriptorSet.FromString(Path(directory, "output").read_bytes()).file[0]
