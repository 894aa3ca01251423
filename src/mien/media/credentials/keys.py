"""The key and certificate that sign Content Credentials."""

import datetime
import os
import tempfile
from pathlib import Path

import c2pa
import platformdirs

from mien.errors import FileError, UsageError, blame

CERTIFICATE_BEGINS = b"-----BEGIN CERTIFICATE-----"
CURVE_ALGORITHMS = {256: "es256", 384: "es384", 521: "es512"}


def create_identity() -> bytes:
    """A key, then its certificate and that of a throw-away authority, as PEM. C2PA refuses one that signs itself."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    authority_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    authority, signer = (
        x509.Name.from_rfc4514_string(f"CN={name},O=mien (self-signed)") for name in ("mien authority", "mien")
    )
    chain = []
    for name, owner, is_authority in ((signer, key, False), (authority, authority_key, True)):
        usage = x509.KeyUsage(not is_authority, False, False, False, False, is_authority, is_authority, False, False)
        builder = (
            x509.CertificateBuilder(authority, name, owner.public_key(), x509.random_serial_number())
            # With no time stamp, a manifest is valid only while its certificate is.
            .not_valid_before(datetime.datetime(2020, 1, 1))
            .not_valid_after(datetime.datetime(2199, 1, 1))
            .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(owner.public_key()), critical=False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False
            )
        )
        if not is_authority:
            builder = builder.add_extension(
                x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.EMAIL_PROTECTION]), critical=False
            )
        chain.append(builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return b"".join([secret, *chain])


def load_own_identity() -> tuple[Path, bytes, bytes, str]:
    path = Path(os.environ.get("MIEN_HOME") or platformdirs.user_config_path("mien")) / "signer.pem"
    with blame(path, "cannot hold the signing key; set MIEN_HOME to a folder that can"):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle, draft = tempfile.mkstemp(dir=path.parent)  # readable by its owner alone
            with os.fdopen(handle, "wb") as file:
                file.write(create_identity())
                os.fsync(file.fileno())
            Path(draft).replace(path)
        key, begins, chain = path.read_bytes().partition(CERTIFICATE_BEGINS)
    return path, begins + chain, key, "es256"


def load_users_identity(certificate: Path, key: Path) -> tuple[Path, bytes, bytes, str]:
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    with blame(certificate, "is not a PEM certificate chain", ValueError):
        chain = x509.load_pem_x509_certificates(certificate.read_bytes())
    with blame(key, "is not a PEM key without a password", ValueError, TypeError):
        secret = serialization.load_pem_private_key(key.read_bytes(), None)
    if secret.public_key() != chain[0].public_key():
        raise FileError(key, f"is not the key of the first certificate in {certificate}")
    if isinstance(secret, ec.EllipticCurvePrivateKey):
        algorithm = CURVE_ALGORITHMS.get(secret.key_size, "es256")
    else:
        algorithm = "ps256" if isinstance(secret, rsa.RSAPrivateKey) else "ed25519"
    pem = serialization.Encoding.PEM
    pkcs8 = secret.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate, b"".join(each.public_bytes(pem) for each in chain), pkcs8, algorithm


def load_signer(certificate: Path | None, key: Path | None) -> c2pa.Signer:
    if (certificate is None) != (key is None):
        raise UsageError("a certificate and its key must be given together")
    path, chain, secret, algorithm = (
        load_users_identity(certificate, key) if certificate and key else load_own_identity()
    )
    with blame(path, "cannot be used for signing", c2pa.C2paError):
        return c2pa.Signer.from_info(c2pa.C2paSignerInfo(algorithm.encode(), chain, secret, None))
