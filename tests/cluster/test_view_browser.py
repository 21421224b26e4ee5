"""The live view in a real browser, on real services."""

import http.server
import re
import signal
import subprocess
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from support.browser import chromium
from support.helpers import ENROLLED, TENTH, WHOWHERE, dressed, legs_scan
from support.page import answer, driving, opened, show, streaming
from whowhere import Frame, IdentityClient, SensorKind
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.web_view import serving

MARKUP = '<img src=x onerror="alert(1)"><b>Zoë'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def services(tmp_path_factory, crops):
    """Its own, since the page changes the gallery."""
    with local_services(NAMES, tmp_path_factory.mktemp("view") / "gallery.db") as running:
        with IdentityClient(running["identity"].address) as client:
            for figure in ENROLLED:
                client.enroll(figure.name, crops[figure.name])
        yield running


@pytest.fixture(scope="module")
def identity(services):
    with IdentityClient(services["identity"].address) as client:
        yield client


@pytest.fixture(scope="module")
def address(services):
    with serving(services["gateway"].address, services["identity"].address, port=0) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    with opened(browser, address) as page:
        yield page


def painted(page, selector):
    """How many of a canvas's pixels are bright."""
    return page.locator(selector).evaluate(
        """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
            .filter((value, index, all) => index % 4 === 2 && value > 200 && all[index + 1] > 100).length"""
    )


def test_it_shows_a_robot_names_a_track_and_says_when_results_stop(page, services, identity, readings):
    expect(page.locator("#plan .curtain")).to_contain_text("No robot")
    with driving(services, readings, MARKUP):
        expect(page.locator("#robots bdi")).to_have_text(MARKUP)
        expect(page.locator("#sensors bdi")).to_contain_text(["laser", "color"])
        expect(page.locator("#events .event-identified").first).to_be_visible()
        # This figure stands in full view. Another may be named while too near to give a crop to learn.
        name = "orange_top"
        expect(page.locator("#camera .mark.known bdi", has_text=name)).to_be_visible()
        expect(page.locator("#plan .mark", has_text=name)).to_be_visible()
        assert painted(page, "#plan canvas") > 500
        assert painted(page, "#camera canvas") > 500

        page.locator("#plan .mark", has_text=name).click()
        answer(page, " ", "Name")
        expect(page.locator("#refusal")).to_contain_text("empty")
        page.locator("#answer").fill(MARKUP)
        page.get_by_label("This is somebody else").check()
        answer(page, None, "Name")
        expect(page.locator("#toast")).to_contain_text(re.compile(r"\d views? learned"))
        for place in ("#plan .mark", "#camera .mark", "#people li", "#events li"):
            expect(page.locator(f"{place} bdi", has_text=MARKUP).first).to_be_visible()
        assert MARKUP in [person.name for person in identity.people()]
        assert page.locator("main img, main b, #overview img, dialog img, #toast img").count() == 0
    expect(page.locator("#plan .curtain")).to_contain_text("No results from")
    expect(page.locator(".mark")).to_have_count(0)
    expect(page.locator("#count")).to_have_text("unknown")


def test_each_robot_is_shown_with_left_on_the_left(page, services):
    def walking(y):
        scans = [legs_scan(0, [(4 - step / 12, y)]) for step in range(20)]
        return scans, scans[-1:]

    with streaming(services, "left", *walking(1.5)), streaming(services, "right", *walking(-1.5)):
        for robot, side in (("left", -1), ("right", 1)):
            page.locator("#robots button", has_text=robot).click()
            expect(page.locator("#camera .stage > .curtain")).to_contain_text("no colour frames")
            page.wait_for_function(
                """(side) => {
                    const [mark, stage] = ["#plan .mark", "#plan .stage"].map(
                        (each) => document.querySelector(each)?.getBoundingClientRect());
                    return mark && side * (mark.x - stage.x - stage.width / 2) > 30;
                }""",
                arg=side,
            )


def test_a_bare_camera_takes_the_plots_room_and_its_boxes_can_be_clicked(page, services, readings):
    frames = [each for each in readings if isinstance(each, Frame) and each.kind is SensorKind.COLOR]
    with streaming(services, "webcam", [], frames[20:21]):
        page.locator("#robots button", has_text="webcam").click()
        expect(page.locator("#plan")).to_be_hidden()
        page.locator("#camera .mark").last.click(force=True)
        expect(page.locator("#portrait")).to_be_visible()
        assert painted(page, "#portrait") > 0


def test_strangers_are_marked_and_the_gallery_is_managed(page, identity):
    for number, name in enumerate(["ann", "bob"]):
        identity.enroll(name, [dressed((200 * number, 40, 40), (40, 40, 90), seed) for seed in range(5)])
    identity.record(
        [
            Event(EventKind.IDENTIFIED, Sighting("door", "stream", 1, 5, "ann")),
            Event(
                EventKind.STRANGER, Sighting("door", "stream", 2, 6, label="stranger 77", is_stranger=True)
            ),
        ]
    )
    expect(page.locator("#events li.known", has_text="ann")).to_be_visible()
    page.locator("#only-strangers").check()
    expect(page.locator("#events li.event-stranger", has_text="stranger 77")).to_be_visible()
    expect(page.locator("#events li.known")).to_have_count(0)
    page.locator("#only-strangers").uncheck()

    def press(name, action):
        page.locator("#gallery li", has_text=name).get_by_role("button", name=action).click()

    show(page, "Gallery")
    press("ann", "Rename")
    answer(page, "bob", "Rename")
    expect(page.locator("#refusal")).not_to_be_empty()
    answer(page, "<i>anne</i>", "Rename")
    press("bob", "Merge")
    answer(page, "<i>anne</i>", "Merge")
    expect(page.locator("#gallery li", has_text="bob")).to_have_count(0)
    page.get_by_label("Find a name").fill("ANNE")
    expect(page.locator("#gallery li bdi")).to_have_text(["<i>anne</i>"])
    press("anne", "Forget")
    answer(page, None, "Cancel")
    assert "<i>anne</i>" in [person.name for person in identity.people()]
    press("anne", "Forget")
    answer(page, None, "Forget")
    expect(page.locator("#gallery .empty")).to_have_text("No name matches")
    assert not {"ann", "bob", "<i>anne</i>"} & {person.name for person in identity.people()}
    show(page, "Robot")
    expect(page.locator("#events li", has_text="ann")).to_have_count(0)


def test_without_its_key_the_page_says_so_and_shows_nothing(page, address):
    page.goto(address.partition("#")[0] + "#key=stale")
    expect(page.locator("#alert")).to_contain_text("lacks the right key")
    expect(page.locator("#events .empty")).to_contain_text("key")
    expect(page.locator(".rows li")).to_have_count(0)


ATTEMPTS = """async ([site, key, name]) => {
    const outcome = (promise) => promise.then(() => "let in", () => "refused");
    const loaded = (element) => new Promise((onload, onerror) =>
        document.body.append(Object.assign(element, { onload, onerror })));
    const headers = { Authorization: `Bearer ${key}` };
    const forget = { method: "POST", headers, body: JSON.stringify({ name }) };
    await fetch(`${site}api/forget`, { ...forget, mode: "no-cors" }).catch(() => {});
    await loaded(Object.assign(document.createElement("iframe"), { src: `${site}#key=${key}` }));
    return Promise.all([
        fetch(site),
        fetch(`${site}api/forget`, forget),
        loaded(Object.assign(new Image(), { src: `${site}icon.svg` })),
        new Promise((onopen, onerror) =>
            Object.assign(new WebSocket(`${site.replace("http", "ws")}live`), { onopen, onerror })),
    ].map(outcome));
}"""


class OtherSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<body>another site</body>")


def test_another_site_can_neither_read_nor_act_nor_frame_even_with_the_key(browser, address, identity):
    site, key = address.split("#key=")
    name = ENROLLED[0].name
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other,
        closing(browser.new_page()) as tab,
    ):
        threading.Thread(target=other.serve_forever, daemon=True).start()
        for host in ("other.test", "127.0.0.1"):
            tab.goto(f"http://{host}:{other.server_port}/")
            assert tab.evaluate(ATTEMPTS, [site, key, name]) == ["refused"] * 4
            assert [frame.locator("#plan").count() for frame in tab.frames] == [0, 0]
        other.shutdown()
        assert tab.goto(address.replace("127.0.0.1", "rebound.test")).status == 403
    assert name in [person.name for person in identity.people()]


def test_a_dialog_acts_on_its_own_person_after_their_name_has_passed_to_another(page, identity):
    for number, name in enumerate(["stripes", "dots"]):
        identity.enroll(name, [dressed((200 * number, 90, 40), (40, 40, 90), seed) for seed in range(5)])
    show(page, "Gallery")
    page.locator("#gallery li", has_text="stripes").get_by_role("button", name="Forget").click()
    identity.rename("stripes", "Sam")
    identity.rename("dots", "stripes")
    answer(page, None, "Forget")
    expect(page.locator("#toast")).to_have_text("Forgotten")
    assert {"Sam", "stripes"} & {person.name for person in identity.people()} == {"stripes"}
    identity.forget("stripes")


def test_the_page_clears_itself_when_its_server_stalls_and_then_recovers(browser, services):
    command = [WHOWHERE, "view", "--gateway", services["gateway"].address, "--port", "0"]
    scans = [legs_scan(k * TENTH, [(2, k / 10 - 1)]) for k in range(15)]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as view,
        closing(browser.new_page()) as page,
        streaming(services, "stalled", scans, scans[-1:]),
    ):
        try:
            page.goto(view.stdout.readline().strip())
            expect(page.locator("#people li")).to_have_count(1)
            view.send_signal(signal.SIGSTOP)
            expect(page.locator("#people li")).to_have_count(0, timeout=4000)
            expect(page.locator("#status")).to_have_text("Disconnected")
            expect(page.locator("#robots .ok")).to_have_count(0)
            view.send_signal(signal.SIGCONT)
            expect(page.locator("#status")).to_have_text("Live")
            expect(page.locator("#people li")).to_have_count(1)
        finally:
            view.kill()
