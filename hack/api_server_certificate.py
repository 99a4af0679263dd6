"""The API server's certificate. Its own would have an RSA key, whose handshakes cost more than most requests."""

from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

# These are the names that the server would give itself. The second address is that of the Service `kubernetes`.
_ADDRESSES = ("127.0.0.1", "10.96.0.1")
_HOSTS = ("localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc")


def write_certificate(certificate_file: Path, key_file: Path) -> None:
    """Writes a certificate that is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string("CN=kube-apiserver")
    names = [*(x509.IPAddress(IPv4Address(address)) for address in _ADDRESSES), *map(x509.DNSName, _HOSTS)]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    certificate_file.write_bytes(certificate.public_bytes(Encoding.PEM))
    key_file.touch(0o600)
    # The server reads a key for service accounts' tokens only in this format.
    key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
