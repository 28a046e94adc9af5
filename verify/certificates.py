"""An authority that signs for the origins."""

import ssl
import subprocess
from pathlib import Path


def make_certificate(certificate: Path, key: Path, subject: str, *options: str | Path) -> None:
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command = ["openssl", "req", "-x509", *new_key, "-subj", f"/CN={subject}", "-days", "2"]
    files: list[str | Path] = ["-keyout", key, "-out", certificate]
    subprocess.run([*command, *options, *files], check=True, capture_output=True)


class Authority:
    def __init__(self, folder: Path, title: str = "origins") -> None:
        self.folder = folder
        self.certificate, self.key = folder / f"{title}.pem", folder / f"{title}.key"
        usage = ["-addext", "keyUsage=critical,keyCertSign"]
        make_certificate(self.certificate, self.key, f"Authority of {title}", *usage)

    def issue(self, *names: str) -> tuple[Path, Path]:
        """Returns a certificate for the names, and its key."""
        certificate, key = self.folder / f"{names[0]}.pem", self.folder / f"{names[0]}.key"
        make_certificate(
            certificate,
            key,
            "Origin",
            *("-CA", self.certificate, "-CAkey", self.key),
            *("-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)),
            *("-addext", "basicConstraints=CA:FALSE"),
        )
        return certificate, key

    def server_context(self, *names: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(*names))
        return context
