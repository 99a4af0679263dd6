"""How a Prometheus is reached: its address, its credentials, and the part of it that is this cluster's."""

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
    # Each as `Name: value`.
    header_lines: Sequence[str] = ()
    selector: str | None = None

    def stated_headers(self) -> dict[str, str]:
        found = [_HEADER.fullmatch(line) for line in self.header_lines]
        if not all(found):  # The value may be a secret, so it is not repeated.
            raise UserError("--prometheus-header must be like X-Scope-OrgID=tenant, in ASCII")
        return {match[1].title(): match[2] for match in found if match}

    def credentials(self) -> dict[str, str]:
        """Read for each query, as the kubelet replaces a mounted Secret when it changes."""
        if self.token_file and (token := _line(self.token_file, "--prometheus-token-file")):
            return {"Authorization": f"Bearer {token}"}
        if self.basic_auth_file is None:
            return {}
        path, flag = self.basic_auth_file, "--prometheus-basic-auth-file"
        files = [path / "username", path / "password"] if path.is_dir() else [path]
        pair = ":".join(_line(file, flag) for file in files)
        if ":" not in pair or "\n" in pair:
            raise UserError(f"{flag} must have one line, USER:PASSWORD")
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _line(file: Path, flag: str) -> str:
    try:
        return file.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {flag} {file}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
