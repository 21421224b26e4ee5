"""Defines the web application: the page's files, its WebSocket of live results, and its API."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import validate_call

from whowhere.errors import InvalidInputError, UnavailableError, WhowhereError
from whowhere.gateway import GatewayClient
from whowhere.identity import IdentityClient
from whowhere_tools.web_view import auth
from whowhere_tools.web_view.feed import Feed

_STATIC = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MAX_REQUEST_BYTES = 16 * 2**10
_SHOWN_EVENTS = 100
# A WebSocket is closed if it has not sent the key within this time.
_KEY_WAIT_S = 5.0
# static/link.js has the same number.
_WRONG_KEY_CLOSE_CODE = 4401
_NO_KEY_MESSAGE = "open the whole address that whowhere printed, with its key"


class WebApp:
    """Routes the page's requests. `app` is the aiohttp application to serve.

    Each public method is served as POST /api/NAME, and takes its arguments from a JSON object.
    """

    def __init__(
        self, gateway: GatewayClient, identity: IdentityClient | None, new_feed: Callable[[], Feed], key: str
    ) -> None:
        self._gateway, self._identity, self._key = gateway, identity, key
        self._new_feed = new_feed
        self._sockets: set[web.WebSocketResponse] = set()
        self.app = web.Application(middlewares=[auth.own_site_only], client_max_size=_MAX_REQUEST_BYTES)
        self.app.on_response_prepare.append(auth.add_headers)
        self.app.on_shutdown.append(self._close_sockets)
        for file in _STATIC.iterdir():
            if file.suffix in _CONTENT_TYPES:
                self.app.router.add_get("/" + file.name.removesuffix("index.html"), partial(_send_file, file))
        self.app.router.add_get("/live", self._handle_socket)
        calls: list[Callable[..., object]] = [
            self.events,
            self.people,
            self.confirm,
            self.rename,
            self.merge,
            self.forget,
        ]
        for call in calls:
            checked = validate_call(config={"strict": True})(call)
            self.app.router.add_post(f"/api/{call.__name__}", partial(self._handle_call, checked))

    @property
    def _gallery(self) -> IdentityClient:
        if not self._identity:
            raise UnavailableError("there is no gallery: give --identity HOST:PORT")
        return self._identity

    def events(self) -> list[dict[str, object]]:
        """Return the newest events.

        They are read anew each time, so that a name that was changed or forgotten leaves the page.
        """
        events = self._gallery.events(latest=_SHOWN_EVENTS, follow=False)
        return [
            {"kind": each.kind.name.lower(), "id": each.cursor, **asdict(each.sighting)} for each in events
        ]

    def people(self) -> list[dict[str, object]]:
        """Return everybody in the gallery."""
        return [asdict(profile) for profile in self._gallery.people()]

    def confirm(self, robot: str, stream_id: str, track: int, name: str) -> int:
        """Give a track a name, and return how many views were learned from it."""
        return self._gateway.confirm(robot, stream_id, track, name)

    # These three take a person's id, because the name may pass to somebody else while a dialog is open.
    def rename(self, person: int, new_name: str) -> None:
        self._gallery.rename(person, new_name)

    def merge(self, person: int, into: str) -> None:
        self._gallery.merge(person, into)

    def forget(self, person: int) -> None:
        self._gallery.forget(person)

    async def _handle_call(self, call: Callable[..., object], request: web.Request) -> web.Response:
        if not auth.is_key(request.headers.get("Authorization", ""), f"Bearer {self._key}"):
            raise web.HTTPUnauthorized(text=_NO_KEY_MESSAGE)
        try:
            arguments: Any = await request.json()
            return web.json_response(await asyncio.to_thread(call, **arguments))
        except (ValueError, TypeError, LookupError, RecursionError):
            raise web.HTTPBadRequest(text="the request is not what this call takes") from None
        except InvalidInputError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except WhowhereError as error:
            raise web.HTTPBadGateway(text=str(error)) from None

    async def _handle_socket(self, request: web.Request) -> web.WebSocketResponse:
        """Serve the WebSocket. The page sends its key, and then a robot's name to ask for each state."""
        socket = web.WebSocketResponse(heartbeat=20, max_msg_size=_MAX_REQUEST_BYTES, compress=False)
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            with suppress(ConnectionError, InvalidInputError, asyncio.TimeoutError):
                first = await asyncio.wait_for(socket.receive(), _KEY_WAIT_S)
                if first.type is WSMsgType.TEXT and auth.is_key(first.data, self._key):
                    await self._send_states(socket)
                else:
                    await socket.close(code=_WRONG_KEY_CLOSE_CODE)
        finally:
            self._sockets.remove(socket)
        return socket

    async def _send_states(self, socket: web.WebSocketResponse) -> None:
        async with aclosing(self._new_feed()) as feed:
            async for message in socket:
                if message.type is not WSMsgType.TEXT:
                    break
                feed.choose(message.data)
                state, jpeg = await feed.next_state()
                if jpeg:
                    await socket.send_bytes(jpeg)
                await socket.send_json(state)

    async def _close_sockets(self, _: web.Application) -> None:
        await asyncio.gather(*(socket.close(code=WSCloseCode.GOING_AWAY) for socket in self._sockets))


async def _send_file(file: Path, _: web.Request) -> web.StreamResponse:
    return web.FileResponse(file, headers={"Content-Type": f"{_CONTENT_TYPES[file.suffix]}; charset=utf-8"})
