"""Runs receivers of alerts on loopback: an HTTP server, an SMTP server, and a real mosquitto."""

import email
import email.policy
import getpass
import json
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import paho.mqtt.client as mqtt
from aiosmtpd.controller import Controller

from support.helpers import eventually

SECRET = "s3cr3t-Zq9"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def webhook():
    """Yield a webhook. Its `status(body)` answers each request, and may block."""
    hook = SimpleNamespace(status=lambda body: 200, tried=[], accepted=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            hook.tried.append(body)
            if (status := hook.status(body)) == 200:
                hook.accepted.append(body | {"arrived_ns": time.time_ns()})
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hook.url = f"json://user:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}"
        hook.alerts = lambda: [each["alert"] for each in hook.accepted]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()


@contextmanager
def mail_server():
    """Yield an SMTP server, whose `mails` are what it has received."""

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    inbox, port = Inbox(), free_port()
    inbox.mails, inbox.url = [], f"mailto://127.0.0.1:{port}?from=robot@example.com&to=guard@example.com"
    controller = Controller(inbox, "127.0.0.1", port, server_hostname="localhost")
    controller.start()
    try:
        yield inbox
    finally:
        controller.stop()


class Mosquitto:
    """Controls a broker that asks for a password. `messages` has the topic and the JSON of each message."""

    def __init__(self, folder):
        self.port, self.messages, self._folder = free_port(), [], folder
        self.url = f"mqtt://guard:{SECRET}@127.0.0.1:{self.port}"
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "passwords", "guard", SECRET], check=True)
        # The subscriber's session is stored, so it misses nothing that comes before it has reconnected.
        settings = [f"listener {self.port} 127.0.0.1", "password_file passwords", "persistence true"]
        (folder / "mosquitto.conf").write_text("\n".join([*settings, f"user {getpass.getuser()}", ""]))

    def start(self):
        command = ["mosquitto", "-c", "mosquitto.conf"]
        self._process = subprocess.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL)
        eventually(self._answers)
        self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "test", clean_session=False)
        subscribed = threading.Event()
        self._client.username_pw_set("guard", SECRET)
        self._client.on_connect = lambda client, *_: client.subscribe("#", qos=1)
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = self._receive
        self._client.connect("127.0.0.1", self.port)
        self._client.loop_start()
        assert subscribed.wait(15)

    def _receive(self, client, userdata, message):
        self.messages.append((message.topic, json.loads(message.payload) | {"arrived_ns": time.time_ns()}))

    def _answers(self):
        assert self._process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()
        self._process.terminate()
        self._process.wait()


@contextmanager
def mosquitto(folder):
    with closing(Mosquitto(folder)) as broker:
        broker.start()
        yield broker
