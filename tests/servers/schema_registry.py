"""Apicurio Registry, through its Confluent-compatible API. It keeps its schemas in memory."""

import tarfile

from scripts.stack import HOST, find_free_port, programs
from scripts.stack.kafka import STARTUP_JVM_OPTIONS
from scripts.stack.process import Server

VERSION = "2.3.1.Final"


def find_registry_jar():
    def download_registry(directory):
        artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        programs.run_maven_dependency_goal("copy", f"-Dartifact={artifact}", f"-DoutputDirectory={directory}")
        (archive_path,) = directory.glob("*.tar.gz")
        with tarfile.open(archive_path) as archive:
            archive.extractall(directory)
        archive_path.unlink()

    return next(programs.get_cached_directory(f"apicurio-{VERSION}", download_registry).glob("*-runner.jar"))


class SchemaRegistry(Server):
    name = "Apicurio Registry"
    ready_log_line = "Listening on"

    def __init__(self, directory):
        self.port = find_free_port()
        self.url = f"http://{HOST}:{self.port}/apis/ccompat/v6"
        super().__init__(directory, [self.port])

    def prepare_command(self):
        properties = [
            "-Djava.net.preferIPv4Stack=true",
            f"-Dquarkus.http.host={HOST}",
            f"-Dquarkus.http.port={self.port}",
        ]
        return [programs.find_java(), *STARTUP_JVM_OPTIONS, *properties, "-jar", str(find_registry_jar())]
