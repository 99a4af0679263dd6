"""Serves the web page on a local port, and passes its requests to the operator with the user's own rights."""

import asyncio
import hmac
import html
import secrets
import socket
import tempfile
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, urlencode

import msgspec
from aiohttp import web

from gputracker.api.page_files import page_files
from gputracker.api.replies import CSV, JSON
from gputracker.cli.operator_link import OperatorLink, ReaderRole
from gputracker.cluster.client import ApiError
from gputracker.cluster.dumps.packed_manifests import pack_manifest, unpack_pasted_manifest
from gputracker.ledger.errors import UserError
from gputracker.resources.operator_access import MANIFEST_HEADER, PASTED_MANIFEST_HEADER, TOKEN_HEADER

_HOST = "127.0.0.1"


class PageServer:
    """Any user of the machine can connect to the port, and any site can make the browser do so.

    A request is therefore passed on only with a secret that the page gets in its address, after the #. A cookie would
    not do: browsers send it to every port of a host.
    """

    def __init__(self, link: OperatorLink, roles: Sequence[ReaderRole]) -> None:
        self._link, self._roles = link, roles
        self._secret, self._files, self._renewing = secrets.token_urlsafe(32), page_files(), asyncio.Lock()

    async def run(self, port: int, *, open_browser: bool) -> None:
        async with self._link.opened():
            try:
                token = await self._link.token(self._link.namespace, self._roles)
            except ApiError as error:
                raise UserError(error.for_user) from None
            try:
                listening = socket.create_server((_HOST, port))
            except OSError as error:
                raise UserError(f"cannot listen on port {port}: {error.strerror}") from None
            # A pasted manifest travels in a header.
            server = web.Server(self._respond, access_log=None, handler_cancellation=True, max_field_size=2**17)
            runner = web.ServerRunner(server)
            await runner.setup()
            await web.SockSite(runner, listening).start()
            chosen = {"token": self._secret} | ({"namespace": token.namespace} if token.namespace else {})
            url = f"http://{_HOST}:{listening.getsockname()[1]}/#{urlencode(chosen)}"
            print(f"The page of {self._link} is at\n  {url}\nKeep this link to yourself. Ctrl-C stops it.", flush=True)
            try:
                with tempfile.TemporaryDirectory(prefix="gputracker-") as folder:
                    if open_browser:
                        await asyncio.to_thread(webbrowser.open, _redirect_file(Path(folder), url).as_uri())
                    await asyncio.Event().wait()
            finally:
                await runner.cleanup()

    async def _respond(self, request: web.BaseRequest) -> web.Response:
        # A site can point its own name at 127.0.0.1, and would then count as the page's origin.
        if request.host.partition(":")[0] not in (_HOST, "localhost"):
            return _refusal(403, "This port answers only as 127.0.0.1 or localhost")
        if request.method != "GET":
            return _refusal(405, "This port only reads")
        if file := self._files.get(request.path):
            return web.Response(body=file[0], headers=file[1])
        shown = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(shown, f"Bearer {self._secret}".encode()):
            return _refusal(401, "Open the link that `gputracker page` has printed")
        # These could lead out of the proxy, to other paths of the API server.
        if {".", ".."}.intersection(request.path.split("/")):
            return _refusal(400, "A path must not have . or ..")
        try:
            headers = _with_packed_manifest(request)
        except UserError as error:
            return _refusal(400, str(error))
        try:
            async with self._renewing:
                token = await self._link.token(self._link.namespace, self._roles)
            headers[TOKEN_HEADER] = token.text
            body, media_type = await self._link.forward(quote(request.path), request.query, headers)
        except UserError as error:
            return _refusal(503, str(error))
        except ApiError as error:
            # The page takes 401 to mean that its secret is wrong. The next request gets a new token.
            if "error" in error.reply and error.status != 401:
                return _reply(error.status, msgspec.json.encode(error.reply))
            return _refusal(503, f"The operator cannot be reached: {error.for_user}")
        # A gateway on the way may answer with its own sign-in page, which must not pass for data or run on this port.
        if media_type not in (JSON, CSV):
            return _refusal(502, f"The reply is {media_type}, so it is no answer of the operator's")
        return _reply(200, body, media_type)


def _with_packed_manifest(request: web.BaseRequest) -> dict[str, str]:
    """Reads a pasted manifest here, as `gputracker fit` would, so that its Secrets and scripts stay on this machine."""
    if (pasted := request.headers.get(PASTED_MANIFEST_HEADER)) is None:
        return {}
    return {MANIFEST_HEADER: pack_manifest(unpack_pasted_manifest(pasted, request.query.get("namespace") or "default"))}


def _redirect_file(private_folder: Path, url: str) -> Path:
    """The browser is started with this file, because other users could read a URL in its arguments."""
    file = private_folder / "open.html"
    file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">')
    return file


def _refusal(status: int, message: str) -> web.Response:
    return _reply(status, msgspec.json.encode({"error": {"message": message}}))


def _reply(status: int, body: bytes, media_type: str = JSON) -> web.Response:
    headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
    return web.Response(status=status, body=body, content_type=media_type, headers=headers)
