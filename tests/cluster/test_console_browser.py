"""A guard's work on the page, in a real browser and on real services: floors, strangers and history."""

import io
import itertools
import re
import signal
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import numpy as np
import PIL.Image
import pytest
import skimage.data
from playwright.sync_api import expect

from support.browser import chromium
from support.helpers import dressed, legs_scan
from support.links import link_to
from support.page import PHONE, answer, opened, show, streaming
from whowhere import Calibration, IdentityClient, Pose, Scan, SensorKind, SiteClient, Transform
from whowhere.maps import Area, FloorMap
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere_services import NAMES
from whowhere_services.runtime.rights import Right
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.operations.site_access import SiteAccess
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation
from whowhere_tools.web_view import serving

STORE = Area("store <b>", ((1.0, -1.0), (4.0, -1.0), (4.0, 3.0), (1.0, 3.0)), "ground", linger_s=45)
MINUTE_NS = 60 * 10**9

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    with local_services(NAMES, tmp_path_factory.mktemp("console") / "gallery.db") as running:
        yield running


@pytest.fixture(scope="module")
def identity(services):
    with IdentityClient(services["identity"].address) as client:
        yield client


@pytest.fixture(scope="module")
def site(services):
    """Give the site one map: a bare room of 16 m by 16 m around the origin."""
    file = io.BytesIO()
    PIL.Image.fromarray(np.pad(np.full((158, 158), 254, "u1"), 2)).save(file, "PNG")
    with SiteClient(services["identity"].address) as client:
        client.set_map(FloorMap("ground", file.getvalue(), 0.1, (-8.1, -8.1, 0)))
        yield client


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def console(services, port=0, **options):
    return serving(services["gateway"].address, services["identity"].address, port=port, **options)


@pytest.fixture
def page(browser, services):
    with console(services) as address, opened(browser, address) as page:
        yield page


def watching(services, name, people, yaw=0.0):
    """Stream a laser at the map's origin, turned by `yaw`. People walk up to these places on the map."""
    pose = Pose(0, Transform(), map=Transform.planar(0, 0, yaw), map_name="ground")
    to_robot = pose.map.inverse()
    scans = [
        legs_scan(0, [(to_robot @ Transform(x, y + step / 10)).translation[:2] for x, y in people])
        for step in range(12, -1, -1)
    ]
    mount = Calibration("laser", SensorKind.LASER, Transform())
    return streaming(
        services, name, [mount, *(each for scan in scans for each in (pose, scan))], [pose, scans[-1]]
    )


def enrol(identity, *names):
    for number, name in enumerate(names):
        identity.enroll(name, [dressed((number * 37 % 256, number * 91 % 256, 40), (40, 40, 90 + number))])


def rectangles(page, selector):
    return page.locator(selector).evaluate_all(
        "(all) => all.filter((one) => one.offsetParent).map((one) => one.getBoundingClientRect().toJSON())"
    )


def overlap(a, b):
    return (
        a["left"] < b["right"]
        and b["left"] < a["right"]
        and a["top"] < b["bottom"]
        and b["top"] < a["bottom"]
    )


def test_two_robots_people_appear_once_in_their_area_and_a_lost_robot_stays_listed(page, services, site):
    site.set_areas([STORE], remove_others=True)
    show(page, "Floor")
    with watching(services, "first", [(2, 1), (-3, 0)]):
        with watching(services, "second", [(2, 1)], yaw=2):
            expect(page.locator("#present li", has_text="seen by first, second")).to_contain_text(STORE.name)
            expect(page.locator("#floor .mark")).to_have_count(2)
            expect(page.locator("#areas li")).to_contain_text("1 here")
            expect(page.locator("#events li", has_text=f"entered {STORE.name}").first).to_be_visible()
        expect(page.locator("#attention")).to_contain_text("second is offline")
        expect(page.locator("#status")).to_have_text("Needs attention")
        expect(page.locator("#events .event-robot_offline")).to_contain_text("second went offline")
        expect(page.locator("#events .event-left").first).to_contain_text("lost from view")
    expect(page.locator("#floor .mark")).to_have_count(0)
    expect(page.locator("#floor-count")).to_contain_text("unknown")
    # A server that starts later knows of them too.
    with console(services) as address, opened(page.context.browser, address) as later:
        later.locator("#robots button", has_text="second").click()
        later.get_by_role("button", name="Remove from the list").click()
        expect(later.locator("#robots bdi")).to_have_text(["first"])


def test_an_area_is_drawn_changed_and_deleted_by_mouse(page, site):
    site.set_areas([STORE], remove_others=True)
    show(page, "Floor")
    expect(page.locator("#areas li bdi")).to_have_text([STORE.name])
    page.get_by_role("button", name="New area").click()
    # Until the page has connected, a curtain covers the floor and takes the clicks.
    expect(page.locator("#floor .curtain")).to_be_hidden()
    stage = page.locator("#floor canvas").bounding_box()
    pixels_a_metre = (min(stage["width"], stage["height"]) - 48) / 16.2

    def at(x, y):
        middle_x, middle_y = stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2
        return middle_x + x * pixels_a_metre, middle_y - y * pixels_a_metre

    # The edges of this first try cross.
    for corner in [(-6, 2), (-2, 2), (-6, 5), (-2, 5)]:
        page.mouse.click(*at(*corner))
    for name, refusal in [(STORE.name, "already"), ("hall", "cross")]:
        page.get_by_label("Name of the area").fill(name)
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#editor .refusal")).to_contain_text(refusal)
    page.mouse.move(*at(-6, 5))
    page.mouse.down()
    page.mouse.move(*at(0, 3), steps=3)
    page.mouse.up()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#areas li bdi")).to_have_text(["hall", STORE.name])
    hall = site.layout().areas[0]
    assert hall.map == "ground"
    assert np.array(hall.corners) == pytest.approx(np.array([(-6, 2), (-2, 2), (0, 3), (-2, 5)]), abs=0.1)

    page.get_by_role("group", name=STORE.name).get_by_role("button", name="Edit").click()
    page.get_by_label("Name of the area").fill("stores")
    page.mouse.click(*at(5, 1))
    page.get_by_role("button", name="Save").click()
    page.get_by_role("group", name="hall").get_by_role("button", name="Delete").click()
    answer(page, None, "Delete")
    expect(page.locator("#areas li bdi")).to_have_text(["stores"])
    (stores,) = site.layout().areas
    assert (stores.linger_s, len(stores.corners)) == (45, 5)
    assert stores.corners[2] == pytest.approx((5, 1), abs=0.1)


def tab_to(page, selector, key="Tab"):
    for _ in range(60):
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press(key)
    pytest.fail(f"the keyboard does not reach {selector}")


def test_an_area_is_drawn_changed_and_deleted_by_keyboard(page, site):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    site.set_areas(remove_others=True)
    tab_to(page, "#robot-tab")
    press("ArrowRight")
    expect(page.locator("#floors")).to_contain_text("ground")
    tab_to(page, "#new-area")
    press("Enter")
    page.keyboard.type("desk")
    tab_to(page, "#floor canvas", "Shift+Tab")
    press("Enter", *["ArrowRight"] * 3, "Enter", *["ArrowUp"] * 3, "Enter")
    tab_to(page, "#save-area")
    press("Enter")
    expect(page.locator("#areas li bdi")).to_have_text(["desk"])
    first, second, third = site.layout().areas[0].corners
    assert second[0] > 1
    assert [first, third] == [(0, 0), (second[0], second[0])]

    tab_to(page, "#areas li button")
    press("Enter")
    tab_to(page, ".handle:last-child", "Shift+Tab")
    press("ArrowUp")
    tab_to(page, "#corners input")
    page.keyboard.type("-1.5")
    press("Enter")
    expect(page.locator("#editor")).to_be_hidden()
    moved = site.layout().areas[0].corners
    assert moved[0] == (-1.5, 0)
    assert moved[2][1] > third[1]

    tab_to(page, "#areas li button:last-child")
    press("Enter")
    tab_to(page, "#accept")
    press("Enter")
    expect(page.locator("#areas .empty")).to_contain_text("no areas")


@pytest.fixture(scope="module")
def visitor():
    """Give a two-camera robot's readings: as a figure walks, as it then stands, and once it has gone."""

    def parked(figures, seconds):
        kinds = SensorKind.LASER, SensorKind.COLOR
        return list(Simulation(4, seconds, figures, kinds, parked=True, cameras=2).readings())

    def last(readings):
        return list({each.sensor: each for each in readings}.values())

    readings = parked(CAST[:1], 2)
    return readings, last(readings), last(parked([], 0.1))


def test_a_stranger_who_has_gone_is_named_from_their_picture(page, services, identity, visitor):
    moving, present, empty = visitor
    frozen = list(present)
    enrol(identity, "somebody else")
    with streaming(services, "porter", moving, frozen):
        expect(page.locator("#camera figure:has(.picture:not([hidden])) figcaption")).to_have_text(
            ["color", "color2"]
        )
        expect(page.locator("#attention")).to_contain_text("1 stranger at porter")
        show(page, "Strangers")
        expect(page.locator("#strangers canvas")).to_be_visible()
        frozen[:] = empty
        expect(page.locator("#robots button", has_text="porter")).to_contain_text("0 people")
        expect(page.locator("#strangers .verdict")).to_contain_text("last seen")
        page.locator("#strangers").get_by_role("button", name="Name").click()
        expect(page.locator("#portrait")).to_be_visible()
        answer(page, "Mihcael", "Name")
        expect(page.locator("#toast")).to_contain_text(re.compile(r"\d views? learned"))
        expect(page.locator("#strangers li")).to_have_count(0)

    with streaming(services, "porter", moving, present):
        show(page, "Robot")
        page.locator("#people li", has_text="Mihcael").click()
        page.locator("#answer").fill("Michael")
        page.get_by_label("The name was mistyped").check()
        answer(page, None, "Name")
        expect(page.locator("#people bdi")).to_have_text(["Michael"])
    assert {"Mihcael", "Michael"} & {each.name for each in identity.people()} == {"Michael"}
    identity.forget("Michael")


def test_a_phone_shows_trouble_on_its_first_screen_and_dismisses_a_stranger(
    browser, services, identity, visitor
):
    moving, present, _ = visitor
    enrol(identity, "somebody else")
    frozen, crowd = list(present), [(2, -0.8), (2.6, -0.4), (2, 0), (2.6, 0.4), (2, 0.8), (-7, 0)]
    with (
        console(services) as address,
        opened(browser, address, PHONE) as page,
        streaming(services, "porter", moving, frozen),
        watching(services, "crowded", crowd),
    ):
        page.locator("#robots button", has_text="crowded").tap()
        expect(page.locator("#plan .mark")).to_have_count(len(crowd))
        expect(page.locator("#plan .mark.outside")).to_have_count(1)
        assert min(min(each["width"], each["height"]) for each in rectangles(page, "#plan .mark")) >= 44
        labels = rectangles(page, "#plan .mark bdi")
        assert len(labels) == len(crowd)
        assert not any(overlap(a, b) for a, b in itertools.combinations(labels, 2))

        expect(page.locator("#attention li", has_text="1 stranger at porter")).to_be_in_viewport(ratio=1)
        page.get_by_role("tab", name="Strangers").tap()
        page.locator("#strangers li").get_by_role("button", name="Dismiss").tap()
        expect(page.locator("#strangers .empty")).to_have_text("No stranger to review")
        frozen[:] = [each for each in present if isinstance(each, Scan)]
        expect(page.locator("#attention li", has_text="color is silent")).to_be_in_viewport(ratio=1)
        expect(page.locator("#to-review")).to_be_hidden()
        for view in ("Floor", "History", "Gallery", "Robot"):
            page.get_by_role("tab", name=view).tap()
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_a_name_that_no_camera_backs_is_said_to_last_for_one_track(page, services, identity):
    with watching(services, "laser only", [(2, 0)]):
        page.locator("#plan .mark").click()
        answer(page, "Zed", "Name")
        expect(page.locator("#toast")).to_contain_text("lasts for this track only")
        expect(page.locator("#people .verdict")).to_have_text("this track only")
    assert "Zed" not in {each.name for each in identity.people()}


def test_the_history_and_the_gallery_are_searched_and_paged(page, identity):
    enrol(identity, "Zoë Müller", "Zoe Adams", *(f"staff {number:02}" for number in range(55)))
    start_ns = time.time_ns() - 50 * MINUTE_NS

    def event(kind, minute, track, duration_s=0, **fields):
        stamp_ns = start_ns + round(minute * MINUTE_NS)
        area = "archive" if kind in (EventKind.ENTERED, EventKind.EXITED) else ""
        areas = ("archive",) if kind is EventKind.ENTERED else ()
        place = {"frame": "map", "x": 1, "y": 2, "map": "cellar", "areas": areas, "unix_ns": stamp_ns}
        return Event(kind, Sighting("door", "past", track, stamp_ns, **place, **fields), 0, area, duration_s)

    # The oldest events are stored last, as those of a gateway that was cut off are.
    identity.record([event(EventKind.APPEARED, 20 + number / 10, 10 + number) for number in range(120)])
    identity.record(
        [
            event(EventKind.STRANGER, 0, 1, label="person 77", is_stranger=True),
            event(EventKind.IDENTIFIED, 1, 2, name="Zoë Müller"),
            event(EventKind.ENTERED, 2, 2, name="Zoë Müller"),
            event(EventKind.EXITED, 9, 2, 420, name="Zoë Müller"),
            event(EventKind.LEFT, 9, 2, name="Zoë Müller"),
        ]
    )
    page.locator("#only-strangers").check()
    expect(page.locator("#events li").last).to_contain_text("person 77")

    show(page, "History")
    rows = page.locator("#history li")
    page.locator("[name=robot]").fill("door")
    for first in ("#129", "#79"):
        expect(rows.first).to_contain_text(first)
        page.get_by_role("button", name="Older").click()
    expect(rows).to_have_count(25)
    expect(rows.last).to_contain_text("person 77")
    expect(page.get_by_role("button", name="Older")).to_be_disabled()
    page.locator("[name=who]").fill("zoe")
    page.locator("#candidates").get_by_role("button", name="Zoë Müller").click()
    expect(rows).to_have_count(4)
    page.locator("[name=show]").select_option("Entered or left an area")
    expect(rows.locator(".deed")).to_have_text(["left archive after 7 min", "entered archive"])
    page.locator("[name=when]").select_option("Last hour")
    page.locator("[name=show]").select_option("Visits")
    expect(rows).to_contain_text(["Outside the areas for 1 min", "archive for 7 min"])

    show(page, "Gallery")
    page.get_by_label("Find a name").fill("staff")
    expect(page.locator("#gallery .pager")).to_contain_text("1 to 50 of 55")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#gallery li bdi")).to_have_text([f"staff {number}" for number in range(50, 55)])
    page.get_by_label("Find a name").fill("muller zoe")
    expect(page.locator("#gallery li")).to_contain_text([re.compile("Zoë Müller.*last seen.*cellar")])


@contextmanager
def stopped(service):
    service.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        service.process.send_signal(signal.SIGCONT)


def test_a_running_action_cannot_seem_cancelled_and_leaves_a_later_dialog_alone(page, services, identity):
    enrol(identity, "leaver", "leaver's twin")
    show(page, "Gallery")
    page.get_by_label("Find a name").fill("leaver")
    expect(page.locator("#gallery li")).to_have_count(2)
    page.get_by_role("button", name="Forget").first.click()
    with stopped(services["identity"]):
        answer(page, None, "Forget")
        expect(page.locator("#running")).to_contain_text("goes on even if you close")
        answer(page, None, "Close")
        page.get_by_role("button", name="Rename").last.click()
        page.locator("#answer").fill("half typed")
    expect(page.locator("#toast")).to_have_text("Forgotten")
    expect(page.locator("#answer")).to_have_value("half typed")
    answer(page, "stayer", "Rename")
    expect(page.locator("#toast")).to_contain_text("is now stayer")


def test_a_dead_service_is_named_in_plain_words(browser, services):
    with (
        link_to(None) as dead,
        serving(services["gateway"].address, dead.address, port=0) as address,
        opened(browser, address) as page,
    ):
        for place in ("#attention", "#events .empty"):
            expect(page.locator(place)).to_have_text(
                f"The identity service at {dead.address} does not answer."
            )
        expect(page.locator("#status")).to_have_text("Needs attention")


def test_a_camera_whose_service_has_died_is_reported_once_in_plain_words(browser, tmp_path, visitor):
    moving, present, _ = visitor
    with (
        local_services(NAMES, tmp_path / "gallery.db") as own,
        console(own) as address,
        opened(browser, address) as page,
    ):
        own["identity"].process.kill()
        with streaming(own, "porter", moving, present):
            expect(page.locator("#sensors .degraded").first).to_contain_text("does not answer")
            expect(page.locator("#attention li", has_text="identity")).to_have_count(1)
            assert "UNAVAILABLE" not in page.locator("body").inner_text()


def test_what_the_credentials_may_not_do_is_disabled_with_the_reason(browser, tmp_path):
    access = SiteAccess(tmp_path)
    access.set_up()
    access.grant("guard", [Right.READ], guard := tmp_path / "guard.json")
    access.grant("chief", [Right.CHANGE], chief := tmp_path / "chief.json")
    with local_services(["gateway", "tracker", "identity"], tmp_path / "gallery.db", site=access) as secured:
        with IdentityClient(secured["identity"].address, credentials=chief) as identity:
            enrol(identity, "Ann")
        with console(secured, credentials=guard) as address, opened(browser, address) as page:
            expect(page.locator("#access")).to_have_text("These credentials may only look")
            show(page, "Gallery")
            for action in ("Rename", "Merge", "Forget", "Enrol from a portrait"):
                expect(page.get_by_role("button", name=action)).to_be_disabled()
                expect(page.get_by_role("button", name=action)).to_have_attribute(
                    "title", re.compile("change")
                )
            expect(page.get_by_role("button", name="Visits")).to_be_enabled()


def test_a_tab_outlasts_a_restart_and_a_reload_in_its_place(browser, services, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with ExitStack() as first_run:
        address = first_run.enter_context(console(services, robots=["a", "spare"]))
        with opened(browser, address) as page:
            page.locator("#robots button", has_text="spare").click()
            page.evaluate("document.querySelector('dialog').showModal()")
            first_run.close()
            expect(page.locator("#alert")).to_contain_text("has stopped")
            with console(services, urlsplit(address).port, robots=["a", "spare"]) as new_address:
                expect(page.locator("#alert")).to_be_hidden()
                assert page.url == new_address != address
                expect(page.locator("dialog")).to_be_hidden()
                page.reload()
                expect(page.locator("#robots [aria-pressed=true] bdi")).to_have_text("spare")
                # The old address, as the browser's history has it, opens nothing.
                with opened(browser, address) as other:
                    expect(other.locator("#alert")).to_contain_text("lacks the right key")


def test_a_person_is_enrolled_from_an_uploaded_portrait(page, identity):
    def upload(pixels=None):
        file = io.BytesIO()
        if pixels is not None:
            PIL.Image.fromarray(pixels).save(file, "PNG")
        page.locator("#file").set_input_files(
            {"name": "portrait.png", "mimeType": "image/png", "buffer": file.getvalue() or b"no picture"}
        )

    show(page, "Gallery")
    page.get_by_label("Find a name").fill("astronaut")
    page.get_by_role("button", name="Enrol from a portrait").click()
    upload()
    expect(page.locator("#refusal")).to_contain_text("not a picture")
    upload(np.full((3000, 2000, 3), 128, "u1"))
    expect(page.locator("#portrait")).to_be_visible()
    answer(page, "astronaut", "Enrol")
    expect(page.locator("#refusal")).to_contain_text(re.compile("No face|models fetch"))
    if "models fetch" in page.locator("#refusal").inner_text():
        pytest.skip("the face models are not here")
    upload(skimage.data.astronaut())
    expect(page.locator("#refusal")).to_be_hidden()
    answer(page, None, "Enrol")
    expect(page.locator("#gallery li small")).to_contain_text(["face"])
    identity.forget("astronaut")
