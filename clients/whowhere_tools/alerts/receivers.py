"""Sends one message to one receiver, through Apprise. Nothing here lets a receiver's URL reach a log."""

import base64
import json
import logging
import os
import re
import threading
import time
from typing import Any
from urllib.parse import quote

import apprise
from apprise.attachment.memory import AttachMemory
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.mqtt import NotifyMQTT

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_tools.alerts.messages import Message

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PLACEHOLDER = re.compile(r"\{(\w*)\}")
_TOPIC_FIELDS = "rule", "kind", "robot", "area", "name"
# Percent-encoding leaves no brackets, so no name can be taken for this.
_NO_VALUE = "(none)"
# Apprise waits for the broker's acknowledgement in steps of this many seconds. Its own 0.2 s slows a burst.
_MQTT_POLL_S = 0.002
# A connection to a broker is used again only within this many seconds. An idle one may have died unnoticed.
_MQTT_REUSE_S = 1.0


class _Causes(logging.Handler):
    """Takes in Apprise's log, whose lines can quote a URL's secrets, and keeps only the kind of failure."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.of_thread = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if status := re.search(r"\berror=([1-5]\d\d)\b", text):
            self.of_thread.cause = f"it answered with the HTTP status {status[1]}"
        elif "SSL" in text:
            self.of_thread.cause = "its TLS certificate or handshake is wrong"
        elif re.search("connection|socket", text, re.IGNORECASE):
            self.of_thread.cause = "the connection or the login failed"


_CAUSES = _Causes()
logging.getLogger("apprise").addHandler(_CAUSES)
logging.getLogger("apprise").propagate = False


def _with_variables(url: str) -> str:
    """Replace each ${NAME} by that environment variable. Inside a URL, it is percent-encoded."""

    def value(match: re.Match[str]) -> str:
        if not (text := os.environ.get(match[1], "").strip("\r\n")):
            raise InvalidInputError(f"the environment variable {match[1]} is not set")
        return text if match[0] == url else quote(text, safe="")

    return _VARIABLE.sub(value, url)


class Receiver:
    """Sends messages to one Apprise URL. Rules and logs refer to it by its name."""

    def __init__(self, name: str, url: str) -> None:
        """Raise `InvalidInputError` if Apprise cannot use the URL. Nothing is sent."""
        self.name, self._url = name, _with_variables(url.strip())
        self._last_mqtt: tuple[Any, float] | None = None
        service = self._new_service()
        if isinstance(service, NotifyMQTT):
            self._topics: list[str] = service.topics
            if not service.topics or any(re.search("[+#]", topic) for topic in service.topics):
                raise InvalidInputError("an MQTT URL must end in a topic, which has no + or #")
            if not set(_PLACEHOLDER.findall("".join(service.topics))) <= set(_TOPIC_FIELDS):
                raise InvalidInputError(f"in braces, a topic can hold only {', '.join(_TOPIC_FIELDS)}")

    def send(self, message: Message) -> None:
        """Return once the receiver has accepted the message, or raise `UnavailableError`."""
        _CAUSES.of_thread.cause = "it did not accept the message"
        last, self._last_mqtt = self._last_mqtt, None
        try:
            # A new service does not wait between messages, as Apprise's otherwise do for up to a second.
            service = last[0] if last and time.monotonic() < last[1] else self._new_service()
            is_mqtt = isinstance(service, NotifyMQTT)
            content = _for_mqtt(service, self._topics, message) if is_mqtt else _for_others(service, message)
            # With a stated format, Apprise escapes the text for a service that takes HTML or Markdown.
            # `Apprise.notify` is not used: its threads are shared, so dead receivers could hold them all.
            is_sent = service.notify(
                **content, body_format=apprise.NotifyFormat.TEXT, notify_type=apprise.NotifyType.WARNING
            )
        # Apprise has over a hundred services, whose errors are of any type and may quote the URL.
        except Exception as error:
            raise UnavailableError(f"Apprise raised {type(error).__name__}") from None
        if not is_sent:
            raise UnavailableError(_CAUSES.of_thread.cause)
        if is_mqtt:
            self._last_mqtt = service, time.monotonic() + _MQTT_REUSE_S

    def _new_service(self) -> Any:
        # Following a redirection would turn the POST into a GET, which succeeds and delivers nothing.
        asset = apprise.AppriseAsset(app_id="whowhere", interpret_emojis=False, http_redirects=False)
        if (service := apprise.Apprise.instantiate(self._url, asset)) is None:
            raise InvalidInputError("Apprise cannot use this URL; a webhook's starts with json or jsons")
        return service


def _for_mqtt(service: Any, topics: list[str], message: Message) -> dict[str, Any]:
    """Set the topics of an MQTT service, and return the alert as its JSON payload."""
    fields = message.fields

    def level(match: re.Match[str]) -> str:
        # This encodes /, +, # and $, so a name stays one level of the topic and is no wildcard.
        return quote(str(fields[match[1]] or ""), safe="") or _NO_VALUE

    service.topics = [_PLACEHOLDER.sub(level, topic) for topic in topics]
    service.request_rate_per_sec = 0
    # At QoS 0 the broker acknowledges nothing, so a lost message would count as sent.
    service.qos, service.mqtt_block_time_sec = max(service.qos, 1), _MQTT_POLL_S
    if message.picture:
        fields["picture"] = base64.b64encode(message.picture).decode()
    return {"body": json.dumps(fields)}


def _for_others(service: Any, message: Message) -> dict[str, Any]:
    """Return the title, the text and the picture. A webhook's JSON also gets the alert's fields."""
    if isinstance(service, NotifyJSON):
        service.payload_extras["alert"] = message.fields
    content: dict[str, Any] = {"title": message.title, "body": message.body}
    if message.picture and service.attachment_support:
        content["attach"] = AttachMemory(message.picture, "person.jpg", "image/jpeg")
    return content
