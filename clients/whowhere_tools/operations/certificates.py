"""Makes a certificate authority and the server certificates that it signs. All are in PEM format."""

from collections.abc import Collection
from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_AUTHORITY_LIFETIME = timedelta(days=20 * 365)
_SERVER_LIFETIME = timedelta(days=2 * 365)
# A robot without a clock battery starts with the date 1970, and must still accept the certificates.
_VALID_FROM = datetime(1970, 1, 1, tzinfo=timezone.utc)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _builder(
    key: ec.EllipticCurvePrivateKey, name: x509.Name, lifetime: timedelta
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=_VALID_FROM.replace(tzinfo=None),
        not_valid_after=(datetime.now(timezone.utc) + lifetime).replace(tzinfo=None),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _as_pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> tuple[bytes, bytes]:
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key_pem, certificate.public_bytes(pem)


def new_authority() -> tuple[bytes, bytes]:
    """Return the private key and the self-signed certificate of a new certificate authority."""
    key, name = ec.generate_private_key(ec.SECP256R1()), _name("whowhere site authority")
    signs_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        _builder(key, name, _AUTHORITY_LIFETIME)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return _as_pem(key, builder.sign(key, hashes.SHA256()))


def issue(authority_key: bytes, authority: bytes, hosts: Collection[str]) -> tuple[bytes, bytes]:
    """Return a new private key, and its server certificate for these host names, signed by the authority."""
    signer = serialization.load_pem_private_key(authority_key, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    builder = (
        _builder(key, _name("whowhere"), _SERVER_LIFETIME)
        .issuer_name(x509.load_pem_x509_certificate(authority).subject)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, sorted(hosts))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return _as_pem(key, builder.sign(signer, hashes.SHA256()))


def expiry(certificate: bytes) -> datetime:
    """Return the time, in UTC, at which a certificate expires."""
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc
