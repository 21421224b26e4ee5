"""Tests the live view's server. Its page is tested in a browser, in cluster/test_view_browser.py."""

import asyncio
import http.client
import json
import signal
import subprocess
import time
from contextlib import asynccontextmanager, closing
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.helpers import WHOWHERE, LiveRobot, dressed, eventually, legs_scan, metric, refusal, started
from support.links import link_to
from whowhere import Frame, IdentityClient, Image, RefusedError, Robot, SensorKind
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere_services.runtime.rights import Right
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.operations.site_access import SiteAccess
from whowhere_tools.web_view import serving

CALLS = ["events", "visits", "people", "confirm", "enroll", "forget", "save_area", "stranger_picture"]
ODD_NAME = '<img src=x onerror="alert(1)"> Zoë'


class Page:
    """Calls the server as the page's JavaScript does."""

    def __init__(self, address):
        parts = urlsplit(address)
        self.host, self.port, self.key = parts.netloc, parts.port, parts.fragment.removeprefix("key=")

    def request(self, method, path, body=None, **headers):
        with closing(http.client.HTTPConnection(self.host, timeout=30)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers

    def post(self, name, body, **headers):
        return self.request("POST", f"/api/{name}", body, **{"Authorization": f"Bearer {self.key}"} | headers)

    def call(self, name, /, **values):
        status, text, _ = self.post(name, json.dumps(values))
        assert status == 200, text
        return json.loads(text)

    @asynccontextmanager
    async def socket(self, key=None, **options):
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"ws://{self.host}/live", **options) as socket,
        ):
            await socket.send_str(self.key if key is None else key)
            yield socket


async def next_state(socket, robot):
    """Ask for the next state. Return it, and the picture if one came with it."""
    await socket.send_json({"robot": robot})
    data, picture = (await socket.receive()).data, None
    if isinstance(data, bytes):
        data, picture = (await socket.receive()).data, data
    return json.loads(data), picture


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    gallery = tmp_path_factory.mktemp("view") / "gallery.db"
    with started("identity", gallery=gallery) as service, IdentityClient(service.address) as client:
        yield client


@pytest.fixture(scope="module")
def page(services, identity):
    with serving(services["gateway"].address, identity.address, robots=["spare"]) as address:
        yield Page(address)


def test_it_listens_on_loopback_alone(page):
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [host for host, port in listening if port == page.port] == ["127.0.0.1"]


@pytest.mark.parametrize("path", ["/", "/main.js", "/missing", "/api/people"])
def test_every_answer_forbids_framing_embedding_and_foreign_code(page, path):
    _, text, headers = page.request("GET", path)
    policy = headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert not [name for name in headers if name.lower().startswith(("access-control", "set-cookie"))]
    assert page.key not in text


@pytest.mark.parametrize("host", ["other.test", "127.0.0.1.other.test", "localhost:80@other.test", ""])
def test_another_name_for_loopback_is_refused(page, host):
    assert page.request("GET", "/", Host=host)[0] in (400, 403)
    assert page.post("people", "{}", Host=host, Origin=f"http://{host}")[0] in (400, 403)


def test_a_forwarded_port_works(page):
    assert page.request("GET", "/", Host="localhost:9000", Origin="http://localhost:9000")[0] == 200


@pytest.mark.parametrize("origin", ["http://other.test", "null", "http://127.0.0.1:1"])
def test_another_site_is_refused_even_with_the_key(page, origin):
    assert {page.post(name, "{}", Origin=origin)[0] for name in CALLS} == {403}
    assert page.request("OPTIONS", "/api/forget", Origin=origin)[0] == 403

    async def connect():
        async with page.socket(origin=origin):
            pass

    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        asyncio.run(connect())


@pytest.mark.parametrize("key", ["", "guess", "ü"])
def test_without_the_key_nothing_is_read_or_done(page, key):
    assert {page.post(name, "{}", Authorization=f"Bearer {key}")[0] for name in CALLS} == {401}

    async def first_message():
        async with page.socket(key) as socket:
            return await socket.receive()

    assert asyncio.run(first_message())[:2] == (aiohttp.WSMsgType.CLOSE, 4401)


def test_each_run_has_its_own_key(page, services, identity):
    with serving(services["gateway"].address, identity.address) as address:
        assert len(page.key) >= 24
        assert Page(address).post("people", "{}", Authorization=f"Bearer {page.key}")[0] == 401


def test_the_gallery_is_managed_and_a_forgotten_name_leaves_the_events(page, identity):
    for number, name in enumerate(["ann", "bob"]):
        identity.enroll(name, [dressed((200 * number, 40, 40), (40, 40, 90), seed) for seed in range(5)])
    identity.record([Event(EventKind.IDENTIFIED, Sighting("robot", "stream", 1, 5, "ann"))])
    ann, bob = (person["person"] for person in page.call("people")["people"])
    page.call("rename", person=ann, new_name=ODD_NAME)
    assert {person["name"] for person in page.call("people")["people"]} == {ODD_NAME, "bob"}
    page.call("merge", person=bob, into=ODD_NAME)
    events = page.call("events")["events"]
    assert [(event["kind"], event["name"]) for event in events] == [("identified", ODD_NAME)]
    page.call("forget", person=ann)
    assert page.call("people")["people"] == page.call("events")["events"] == []
    assert page.post("forget", f'{{"person": {ann}}}')[:2] == (
        400,
        "That person is no longer in the gallery.",
    )


VALUES = st.none() | st.integers() | st.floats() | st.text(st.characters(), max_size=5) | st.lists(st.none())
FIELDS = {
    "confirm": ["robot", "stream_id", "track", "name"],
    "rename": ["name", "new_name"],
    "forget": ["name"],
    "enroll": ["name", "portrait"],
    "save_area": ["floor", "name", "corners"],
    "stranger_picture": ["id"],
}
BODIES = st.one_of(
    st.tuples(
        st.just(name), st.fixed_dictionaries(dict.fromkeys(fields, VALUES)).map(json.dumps) | st.binary()
    )
    for name, fields in FIELDS.items()
)


@settings(max_examples=100)
@given(BODIES)
def test_a_wrong_call_gets_one_line_and_no_crash(page, call):
    status, text, _ = page.post(*call)
    assert (status, len(text.splitlines())) == (400, 1), text


def test_the_socket_gives_the_chosen_robots_scene_and_lets_go_of_its_watches(page, gateway, services):
    robot = LiveRobot(gateway, "shown")
    grey = Image.lossless(np.full((48, 64, 3), 90, "u1"))

    async def watch():
        async with page.socket() as socket:
            state, picture, stamp = {}, None, 0
            while not (picture and state["scene"] and state["scene"]["people"]):
                stamp += 10**8
                robot.send(legs_scan(stamp, [(2, 0)]), Frame(stamp, grey, SensorKind.COLOR, "color"))
                await asyncio.to_thread(robot.result)
                state, new = await next_state(socket, "shown")
                picture = new or picture
            return state, picture, (await next_state(socket, "spare"))[0]

    with closing(robot):
        state, picture, other = asyncio.run(watch())
    assert {"shown", "spare"} <= {each["name"] for each in state["robots"]}
    assert state["scene"]["people"][0]["x"] == pytest.approx(2, abs=0.15)
    assert len(state["scene"]["points"]) == 2 * 720
    assert Image.from_file_bytes(picture).rgb().mean() == pytest.approx(90, abs=2)
    assert other["scene"] is None
    # The server itself goes on watching all robots, for the strangers that they meet.
    eventually(lambda: metric(services["gateway"], "whowhere_open_calls", method="Gateway/Watch") == 1)


def test_a_robot_and_the_page_reach_secured_services_with_only_their_own_rights(tmp_path):
    site = SiteAccess(tmp_path)
    site.set_up()
    site.grant("porter", [Right.STREAM], porter := tmp_path / "porter.json")
    site.grant("guard", [Right.READ], guard := tmp_path / "guard.json")

    async def watch(page, robot):
        async with page.socket() as socket:
            while not (state := (await next_state(socket, "porter"))[0])["scene"]:
                robot.send(legs_scan(time.monotonic_ns(), []))
            return state["scene"]

    with local_services(["gateway", "tracker"], site=site) as secured:
        gateway = secured["gateway"].address
        with (
            serving(gateway, None, credentials=guard) as address,
            Robot("porter", gateway, credentials=porter) as robot,
        ):
            own = Page(address)
            scene = asyncio.run(watch(own, robot))
            naming = {"robot": "porter", "stream_id": scene["stream_id"], "track": 1, "name": "ann"}
            assert "right" in own.post("confirm", json.dumps(naming))[1]
            assert "--identity" in own.post("people", "{}")[1]
        with Robot("impostor", gateway, credentials=porter) as robot, pytest.raises(RefusedError):
            robot.receive()


@pytest.fixture
def gone():
    """Yield a link that closes every connection, as if its service were down."""
    with link_to(None) as link:
        yield link


def test_the_command_prints_its_address_and_says_when_the_services_are_down(page, gone):
    command = [WHOWHERE, "view", "--gateway", gone.address, "--identity", gone.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            own = Page(process.stdout.readline().strip())

            async def error():
                async with own.socket() as socket:
                    while not (state := (await next_state(socket, ""))[0])["error"]:
                        pass
                    return state["error"]

            assert gone.address in asyncio.run(error())
            status, text, _ = own.post("events", "{}")
            assert (status, gone.address in text) == (502, True)
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0
    assert "in use" in refusal("view", "--gateway", gone.address, "--port", page.port)
