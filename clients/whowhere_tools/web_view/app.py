"""The page's files, its socket of live results, and the calls that it makes."""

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
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_REQUEST_BYTES = 16 * 2**10
_SHOWN_EVENTS = 100
_KEY_WAIT_S = 5.0
_WRONG_KEY = 4401
_NO_KEY = "open the whole address that whowhere printed, with its key"


class WebApp:
    def __init__(
        self, gateway: GatewayClient, identity: IdentityClient | None, new_feed: Callable[[], Feed], key: str
    ) -> None:
        self._gateway, self._identity, self._key = gateway, identity, key
        self._new_feed = new_feed
        self._sockets: set[web.WebSocketResponse] = set()
        self.app = web.Application(middlewares=[auth.own_site_only], client_max_size=_REQUEST_BYTES)
        self.app.on_response_prepare.append(auth.add_headers)
        self.app.on_shutdown.append(self._close_sockets)
        for file in _STATIC.iterdir():
            if file.suffix in _TYPES:
                self.app.router.add_get("/" + file.name.removesuffix("index.html"), partial(_send_file, file))
        self.app.router.add_get("/live", self._live)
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
            self.app.router.add_post(f"/api/{call.__name__}", partial(self._answer, checked))

    @property
    def _gallery(self) -> IdentityClient:
        if not self._identity:
            raise UnavailableError("there is no gallery: give --identity HOST:PORT")
        return self._identity

    def events(self) -> list[dict[str, object]]:
        """Read afresh each time, so that a name that is changed or forgotten anywhere leaves the page."""
        events = self._gallery.events(latest=_SHOWN_EVENTS, follow=False)
        return [
            {"kind": each.kind.name.lower(), "id": each.cursor, **asdict(each.sighting)} for each in events
        ]

    def people(self) -> list[dict[str, object]]:
        return [asdict(profile) for profile in self._gallery.people()]

    def confirm(self, robot: str, stream_id: str, track: int, name: str) -> int:
        return self._gateway.confirm(robot, stream_id, track, name)

    # A dialog may stay open while its person's name passes to somebody else, so these three take an id.
    def rename(self, person: int, new_name: str) -> None:
        self._gallery.rename(person, new_name)

    def merge(self, person: int, into: str) -> None:
        self._gallery.merge(person, into)

    def forget(self, person: int) -> None:
        self._gallery.forget(person)

    async def _answer(self, call: Callable[..., object], request: web.Request) -> web.Response:
        if not auth.is_key(request.headers.get("Authorization", ""), f"Bearer {self._key}"):
            raise web.HTTPUnauthorized(text=_NO_KEY)
        try:
            arguments: Any = await request.json()
            return web.json_response(await asyncio.to_thread(call, **arguments))
        except (ValueError, TypeError, LookupError, RecursionError):
            raise web.HTTPBadRequest(text="the request is not what this call takes") from None
        except InvalidInputError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except WhowhereError as error:
            raise web.HTTPBadGateway(text=str(error)) from None

    async def _live(self, request: web.Request) -> web.WebSocketResponse:
        """The page sends its key, and then a robot's name each time that it is ready for more."""
        socket = web.WebSocketResponse(heartbeat=20, max_msg_size=_REQUEST_BYTES, compress=False)
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            with suppress(ConnectionError, InvalidInputError, asyncio.TimeoutError):
                first = await asyncio.wait_for(socket.receive(), _KEY_WAIT_S)
                if first.type is WSMsgType.TEXT and auth.is_key(first.data, self._key):
                    await self._feed(socket)
                else:
                    await socket.close(code=_WRONG_KEY)
        finally:
            self._sockets.remove(socket)
        return socket

    async def _feed(self, socket: web.WebSocketResponse) -> None:
        async with aclosing(self._new_feed()) as feed:
            async for message in socket:
                if message.type is not WSMsgType.TEXT:
                    break
                feed.choose(message.data)
                state, picture = await feed.next()
                if picture:
                    await socket.send_bytes(picture)
                await socket.send_json(state)

    async def _close_sockets(self, _: web.Application) -> None:
        await asyncio.gather(*(socket.close(code=WSCloseCode.GOING_AWAY) for socket in self._sockets))


async def _send_file(file: Path, _: web.Request) -> web.StreamResponse:
    return web.FileResponse(file, headers={"Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8"})
