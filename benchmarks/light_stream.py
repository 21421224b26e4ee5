"""Sends a gRPC stream over a plain socket, so that the load generator takes little of the services' CPU.

A real robot runs its gRPC library on its own computer. Here all robots share the services' cores, so this
speaks only as much HTTP/2 (RFC 9113) as one stream needs. The gateway receives the same messages.
"""

import asyncio
import struct
import time
from collections import deque

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
# These are the frames' types, their flags, and the numbers of two settings.
_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM, _ACK, _END_HEADERS = 1, 1, 4
_INITIAL_WINDOW_SIZE, _MAX_FRAME_SIZE = 4, 5
# Frames about the whole connection have the stream number 0.
_CONNECTION, _STREAM = 0, 1
_FRAME_HEADER_BYTES, _MESSAGE_HEADER_BYTES = 9, 5
_DEFAULT_WINDOW_BYTES, _DEFAULT_FRAME_BYTES = 65_535, 16_384
# The server may send this much, which is far more than all the answers of one run.
_OWN_WINDOW_BYTES = 2**30


def framed(message: bytes) -> bytes:
    """Put gRPC's header before a serialised message: a 0 for "not compressed", and its length."""
    return struct.pack(">BI", 0, len(message)) + message


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _header(name: str, value: str) -> bytes:
    """Encode a header as an HPACK literal (RFC 7541, 6.2.2). Each part must be under 127 bytes."""
    return bytes([0, len(name), *name.encode(), len(value), *value.encode()])


class LightStream(asyncio.Protocol):
    """Holds one connection with one two-way call. It obeys the server's flow control, as a robot must."""

    def __init__(self, address: str, method: str) -> None:
        self.answers: list[tuple[float, bytes]] = []
        """This has each serialised answer, with the `time.monotonic()` of its arrival."""
        self.ended = asyncio.Event()
        self._headers = {":method": "POST", ":scheme": "http", ":path": method, ":authority": address}
        self._headers |= {"te": "trailers", "content-type": "application/grpc"}
        self._unsent: deque[bytes] = deque()
        self._unread_frames, self._unread_messages = b"", b""
        self._initial_window, self._frame_bytes = _DEFAULT_WINDOW_BYTES, _DEFAULT_FRAME_BYTES
        self._windows = dict.fromkeys((_CONNECTION, _STREAM), _DEFAULT_WINDOW_BYTES)

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        headers = b"".join(_header(*each) for each in self._headers.items())
        transport.write(
            _PREFACE
            + _frame(_SETTINGS, 0, _CONNECTION, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _OWN_WINDOW_BYTES))
            + _frame(_WINDOW_UPDATE, 0, _CONNECTION, struct.pack(">I", _OWN_WINDOW_BYTES))
            + _frame(_HEADERS, _END_HEADERS, _STREAM, headers)
        )

    def connection_lost(self, _: Exception | None) -> None:
        self.ended.set()

    def send(self, message: bytes) -> None:
        """Send a message that `framed` has prepared. It waits in a queue if the server has no room for it."""
        self._unsent.append(message)
        self._flush()

    def finish_sending(self) -> None:
        """End the requests, once all have been sent. In the queue, no bytes stand for that."""
        self.send(b"")

    def _flush(self) -> None:
        while self._unsent and (room := min(self._frame_bytes, *self._windows.values())) > 0:
            message = self._unsent.popleft()
            part = message[:room]
            if len(message) > room:
                self._unsent.appendleft(message[room:])
            self._transport.write(_frame(_DATA, 0 if part else _END_STREAM, _STREAM, part))
            for stream in self._windows:
                self._windows[stream] -= len(part)

    def data_received(self, data: bytes) -> None:
        data = self._unread_frames + data
        while len(data) >= (end := _FRAME_HEADER_BYTES + int.from_bytes(data[:3], "big")):
            self._on_frame(*struct.unpack_from(">BBI", data, 3), data[_FRAME_HEADER_BYTES:end])
            data = data[end:]
        self._unread_frames = data
        self._flush()

    def _on_frame(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        if kind == _DATA:
            self._on_answer_bytes(payload)
        elif kind == _WINDOW_UPDATE:
            self._windows[stream] += int.from_bytes(payload, "big")
        elif kind == _PING and not flags & _ACK:
            self._transport.write(_frame(_PING, _ACK, _CONNECTION, payload))
        elif kind == _SETTINGS and not flags & _ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            initial_window = settings.get(_INITIAL_WINDOW_SIZE, self._initial_window)
            self._windows[_STREAM] += initial_window - self._initial_window
            self._initial_window = initial_window
            self._frame_bytes = settings.get(_MAX_FRAME_SIZE, self._frame_bytes)
            self._transport.write(_frame(_SETTINGS, _ACK, _CONNECTION))
        elif kind in (_RST_STREAM, _GOAWAY) or (kind == _HEADERS and flags & _END_STREAM):
            self._transport.close()

    def _on_answer_bytes(self, payload: bytes) -> None:
        data = self._unread_messages + payload
        while len(data) >= (end := _MESSAGE_HEADER_BYTES + int.from_bytes(data[1:5], "big")):
            self.answers.append((time.monotonic(), data[_MESSAGE_HEADER_BYTES:end]))
            data = data[end:]
        self._unread_messages = data
