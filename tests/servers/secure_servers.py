"""Servers that require TLS and a password, with a generated certificate."""

from urllib.parse import quote

from scripts.stack import HOST, Kafka, Redis, find_free_port, programs
from tests.servers.requirements import require_program

PASSWORD = "s3cret-of-the-test"


def create_certificate(directory):
    """Return the paths of a new self-signed loopback certificate, which clients use as their CA, and of its key."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost"
    alternative_names = f"subjectAltName=DNS:localhost,IP:{HOST}"
    programs.run_command(
        require_program("openssl"), *request.split(), "-addext", alternative_names, "-out", certificate, "-keyout", key
    )
    return certificate, key


class SecureKafka(Kafka):
    """SASL (PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512) over TLS.

    `username` is a superuser. `limited_username` may read and write, but not create topics.
    """

    username, limited_username, password = "owner", "limited", PASSWORD

    def __init__(self, directory):
        self.ca_file, key = create_certificate(directory)
        keystore = directory / "keystore.pem"
        keystore.write_text(key.read_text() + self.ca_file.read_text())
        users = (self.username, self.limited_username)
        scram_mechanisms = ("SCRAM-SHA-256", "SCRAM-SHA-512")
        credentials = " ".join(f'user_{user}="{PASSWORD}"' for user in users)
        package = "org.apache.kafka.common.security"
        settings = {
            "listener.security.protocol.map": "CLIENT:SASL_SSL,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "sasl.enabled.mechanisms": ",".join(("PLAIN", *scram_mechanisms)),
            "listener.name.client.plain.sasl.jaas.config": f"{package}.plain.PlainLoginModule required {credentials};",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{self.username}",
        }
        for mechanism in scram_mechanisms:
            module = f"{package}.scram.ScramLoginModule required;"
            settings[f"listener.name.client.{mechanism.lower()}.sasl.jaas.config"] = module
        accounts = [
            f"--add-scram={mechanism}=[name={user},password={PASSWORD}]"
            for mechanism in scram_mechanisms
            for user in users
        ]
        super().__init__(directory, settings=settings, format_arguments=accounts)

    def start(self):
        super().start()
        for permissions in ("--consumer --topic * --group *", "--operation Write --topic *"):
            self.run_tool("acls", "--add", "--allow-principal", f"User:{self.limited_username}", *permissions.split())

    def get_client_options(self, mechanism="SCRAM-SHA-512", username=username):
        """Return the security options for a kafka-python client."""
        return {
            "security_protocol": "SASL_SSL",
            "ssl_cafile": str(self.ca_file),
            "sasl_mechanism": mechanism,
            "sasl_plain_username": username,
            "sasl_plain_password": self.password,
        }


class SecureRedis(Redis):
    """Redis over TLS. `url` includes the password and the CA file."""

    password = PASSWORD

    def __init__(self, directory):
        self.ca_file, key = create_certificate(directory)
        port = find_free_port()
        tls = {"tls-port": port, "tls-cert-file": self.ca_file, "tls-key-file": key, "tls-auth-clients": "no"}
        super().__init__(directory, port=port, settings={"port": 0, "requirepass": PASSWORD, **tls})
        self.url = f"rediss://:{PASSWORD}@{HOST}:{port}/0?ssl_ca_certs={quote(str(self.ca_file))}"
