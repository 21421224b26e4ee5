"""Opens the page in a browser, and gives it robots to show."""

import itertools
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

from whowhere import Calibration, Robot

DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


@contextmanager
def opened(browser, address, device=DESKTOP):
    """It must raise no error, break no rule of its policy, and ask nothing of any other host."""
    faults, hosts = [], set()
    with closing(browser.new_page(**device)) as page:
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        page.goto(address)
        yield page
    assert faults == []
    assert hosts == {urlsplit(address).netloc}


@contextmanager
def streaming(services, name, moving, frozen):
    """A robot that sends `moving`, and then `frozen` again and again, so that people stand to be clicked.

    A test may replace the items of `frozen` meanwhile.
    """
    stop = threading.Event()

    def run():
        stamp_ns, clock = 0, frozen[0].kind
        for reading in itertools.chain(moving, itertools.chain.from_iterable(itertools.repeat(frozen))):
            if reading.kind is clock:
                stamp_ns += 10**8
                if stop.wait(0.2):
                    return
            robot.send(reading if isinstance(reading, Calibration) else replace(reading, stamp_ns=stamp_ns))

    with Robot(name, services["gateway"].address, expiry_s=20, timeout_s=20) as robot:
        sender = threading.Thread(target=run)
        sender.start()
        try:
            yield
        finally:
            stop.set()
            sender.join()


def driving(services, readings, name="rover"):
    moving = readings[: len(readings) // 3]
    return streaming(services, name, moving, list({reading.sensor: reading for reading in moving}.values()))


def answer(page, text, action):
    if text is not None:
        page.locator("#answer").fill(text)
    page.locator("dialog").get_by_role("button", name=action).click()


def show(page, view):
    page.get_by_role("tab", name=view).click()
