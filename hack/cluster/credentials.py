"""A cluster's certificate authority, and a kubeconfig for each of its users."""

import base64
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

SERVICE_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")


class Authority:
    def __init__(self, directory: Path):
        self.directory = directory
        directory.mkdir(parents=True)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=throwaway-cluster")
        signing = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self._sign("ca", self._name, self._key, x509.BasicConstraints(ca=True, path_length=0), signing)

    def issue(self, name: str, subject: str, *extensions: x509.ExtensionType) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        self._sign(name, x509.Name.from_rfc4514_string(subject), key, *extensions)

    def issue_api_server(self, *addresses: str) -> None:
        """The API server also shows this certificate to kubelets, which is why it names a group."""
        names = [*map(x509.DNSName, SERVICE_NAMES), *(x509.IPAddress(ip_address(text)) for text in addresses)]
        self.issue("api-server", "CN=kube-apiserver,O=system:masters", x509.SubjectAlternativeName(names))

    def kubeconfig(self, path: Path, server: str, subject: str) -> Path:
        self.issue(path.name, subject)

        def data(file: str) -> str:
            return base64.b64encode((self.directory / file).read_bytes()).decode()

        user = {"client-certificate-data": data(f"{path.name}.crt"), "client-key-data": data(f"{path.name}.key")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "clusters": [
                {"name": "local", "cluster": {"server": server, "certificate-authority-data": data("ca.crt")}}
            ],
            "users": [{"name": "local", "user": user}],
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        return path

    def _sign(self, name: str, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions) -> None:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number()
        ).not_valid_before(now - timedelta(hours=1))
        # Python 3.13 and later refuse a chain that has no key identifiers.
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        certificate = builder.not_valid_after(now + timedelta(days=365)).sign(self._key, hashes.SHA256())
        (self.directory / f"{name}.crt").write_bytes(certificate.public_bytes(Encoding.PEM))
        private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        (self.directory / f"{name}.key").write_bytes(private)
