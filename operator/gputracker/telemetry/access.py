"""The settings for reaching Prometheus: its address, its credentials, and the selector of this cluster's series."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputracker.ledger.errors import UserError

_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*[:=]\s*([!-~][ -~]*?)\s*", re.ASCII)


@dataclass(frozen=True)
class PrometheusAccess:
    url: str | None = None
    token_file: Path | None = None
    ca_file: Path | None = None
    basic_auth_file: Path | None = None
    # Extra headers, each as `Name: value`.
    header_lines: Sequence[str] = ()
    selector: str | None = None

    def stated_headers(self) -> dict[str, str]:
        matches = [_HEADER.fullmatch(line) for line in self.header_lines]
        if not all(matches):  # The value may be a secret, so it is not repeated.
            raise UserError("--prometheus-header must be like X-Scope-OrgID=tenant, in ASCII")
        return {match[1].title(): match[2] for match in matches if match}

    def credentials(self) -> dict[str, str]:
        """Returns the Authorization header. Its files are read each time, as the kubelet updates mounted Secrets."""
        if self.token_file and (token := _read_secret(self.token_file, "--prometheus-token-file")):
            return {"Authorization": f"Bearer {token}"}
        if self.basic_auth_file is None:
            return {}
        path, flag = self.basic_auth_file, "--prometheus-basic-auth-file"
        files = [path / "username", path / "password"] if path.is_dir() else [path]
        pair = ":".join(_read_secret(file, flag) for file in files)
        if ":" not in pair or "\n" in pair:
            raise UserError(f"{flag} must have one line, USER:PASSWORD")
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _read_secret(file: Path, flag: str) -> str:
    try:
        return file.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {flag} {file}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
