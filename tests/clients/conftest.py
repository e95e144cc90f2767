import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.services import Services


@pytest.fixture
def tls_services(tmp_path):
    """Starts services whose certificate comes from a new authority, which is in ``cafile``.

    They take that certificate from a client too, and ``certfile`` has it with its key.
    """
    started = []

    def start():
        name = f"authority{len(started)}"
        authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in "12")
        cafile, chain = tmp_path / f"{name}.pem", tmp_path / f"{name}-server.pem"
        cafile.write_bytes(_certificate(name, authority_key, name, authority_key))
        private = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        chain.write_bytes(private + _certificate("server", key, name, authority_key))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(chain)
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(cafile)
        started.append(Services(context))
        started[-1].cafile, started[-1].certfile = cafile, chain
        return started[-1]

    yield start
    for services in started:
        services.close()


def _certificate(subject, key, issuer, issuer_key):
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    is_authority = subject == issuer
    # The sixth use is to sign certificates.
    uses = x509.KeyUsage(*(n == (5 if is_authority else 0) for n in range(9)))
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
    )
    builder = builder.not_valid_before(now - day).not_valid_after(now + day)
    for extension, critical in (
        (x509.BasicConstraints(is_authority, None), True),
        (uses, True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), False),
        (x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False),
    ):
        builder = builder.add_extension(extension, critical)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
