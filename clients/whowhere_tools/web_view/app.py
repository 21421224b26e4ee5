"""Defines the web application: the page's files, its WebSocket of live results, and its API."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import ValidationError, validate_call

from whowhere.errors import InvalidInputError, WhowhereError
from whowhere_tools.web_view import auth
from whowhere_tools.web_view.feed import Feed, Wanted
from whowhere_tools.web_view.gallery_calls import GalleryCalls
from whowhere_tools.web_view.keys import Keys
from whowhere_tools.web_view.live_calls import LiveCalls
from whowhere_tools.web_view.monitor import Monitor
from whowhere_tools.web_view.name_search import NameSearch
from whowhere_tools.web_view.services import Services, plain_words
from whowhere_tools.web_view.site_calls import SiteCalls

_STATIC = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# The largest call holds a portrait, which the page has scaled down. A body is read only after its key.
_MAX_CALL_BYTES = 8 * 2**20
_MAX_SOCKET_MESSAGE_BYTES = 16 * 2**10
# Calls have threads of their own, so that a service that hangs does not hold up the live pictures.
_CALL_THREADS = 16
# A WebSocket is closed if it has not sent the key within this time.
_KEY_WAIT_S = 5.0
# static/link.js has the same number.
_WRONG_KEY_CLOSE_CODE = 4401
_NO_KEY_MESSAGE = "Open the whole address that whowhere printed, with its key."


class WebApp:
    """Routes the page's requests. `app` is the aiohttp application to serve, on the loop that made it.

    Each public method of `GalleryCalls`, `LiveCalls` and `SiteCalls` is served as POST /api/NAME. It takes
    its arguments from a JSON object, and answers with JSON, or with bytes for a picture.
    """

    def __init__(self, services: Services, always_listed: Sequence[str], keys: Keys) -> None:
        self._keys, self._monitor = keys, Monitor(services, always_listed)
        self._threads = ThreadPoolExecutor(_CALL_THREADS, "whowhere-view-call")
        self._sockets: set[web.WebSocketResponse] = set()
        self.app = web.Application(middlewares=[auth.own_site_only], client_max_size=_MAX_CALL_BYTES)
        self.app.on_response_prepare.append(auth.add_headers)
        self.app.on_shutdown.append(self._shut_down)
        for file in _STATIC.iterdir():
            if file.suffix in _CONTENT_TYPES:
                self.app.router.add_get("/" + file.name.removesuffix("index.html"), partial(_send_file, file))
        self.app.router.add_get("/live", self._handle_socket)
        names = NameSearch(lambda: services.identity.people())
        for calls in (
            GalleryCalls(services, names),
            LiveCalls(services, self._monitor, names),
            SiteCalls(services, self._monitor, names),
        ):
            for name, call in inspect.getmembers(calls, inspect.ismethod):
                if not name.startswith("_"):
                    checked: Callable[..., Any] = validate_call(config={"strict": True})(call)
                    if not inspect.iscoroutinefunction(call):
                        checked = partial(self._on_thread, checked)
                    self.app.router.add_post(f"/api/{name}", partial(self._handle_call, checked))

    async def _on_thread(self, call: Callable[..., object], /, **arguments: object) -> object:
        return await asyncio.wrap_future(self._threads.submit(call, **arguments))

    async def _handle_call(self, call: Callable[..., Any], request: web.Request) -> web.Response:
        if not auth.is_key(request.headers.get("Authorization", ""), f"Bearer {self._keys.key}"):
            raise web.HTTPUnauthorized(text=_NO_KEY_MESSAGE)
        try:
            answer = await call(**await request.json())
        except (ValueError, TypeError, LookupError, RecursionError):
            raise web.HTTPBadRequest(text="The request is not what this call takes.") from None
        except InvalidInputError as error:
            raise web.HTTPBadRequest(text=plain_words(error)) from None
        except WhowhereError as error:
            raise web.HTTPBadGateway(text=plain_words(error)) from None
        return web.Response(body=answer) if isinstance(answer, bytes) else web.json_response(answer)

    async def _handle_socket(self, request: web.Request) -> web.WebSocketResponse:
        """Serve the WebSocket. The page sends its key, and then a `Wanted` to ask for each state."""
        socket = web.WebSocketResponse(heartbeat=20, max_msg_size=_MAX_SOCKET_MESSAGE_BYTES, compress=False)
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            with suppress(ConnectionError, InvalidInputError, ValidationError, asyncio.TimeoutError):
                first = await asyncio.wait_for(socket.receive(), _KEY_WAIT_S)
                if first.type is WSMsgType.TEXT and auth.is_key(first.data, self._keys.key):
                    await self._send_states(socket)
                else:
                    await socket.close(code=_WRONG_KEY_CLOSE_CODE, message=self._keys.run.encode())
        finally:
            self._sockets.remove(socket)
        return socket

    async def _send_states(self, socket: web.WebSocketResponse) -> None:
        with closing(Feed(self._monitor)) as feed:
            async for message in socket:
                if message.type is not WSMsgType.TEXT:
                    break
                state, jpegs = await feed.next_state(Wanted.model_validate_json(message.data))
                for jpeg in jpegs:
                    await socket.send_bytes(jpeg)
                await socket.send_json(state | {"ticket": self._keys.ticket})

    async def _shut_down(self, _: web.Application) -> None:
        await asyncio.gather(*(socket.close(code=WSCloseCode.GOING_AWAY) for socket in self._sockets))
        await self._monitor.aclose()
        self._threads.shutdown(wait=False, cancel_futures=True)


async def _send_file(file: Path, _: web.Request) -> web.StreamResponse:
    return web.FileResponse(file, headers={"Content-Type": f"{_CONTENT_TYPES[file.suffix]}; charset=utf-8"})
