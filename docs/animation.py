"""Rebuilds view.webp: the live view, in Chromium, of a simulated robot on real services.

The simulation waits for each screenshot, so the animation runs in real time however slow this machine is.
"""

import io
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from threading import Semaphore

import PIL.Image

from whowhere import DetectorClient, GatewayClient, IdentityClient, Mode, People, Reading, Scan
from whowhere_services import NAMES
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation, introductions
from whowhere_tools.web_view import serving

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium

SEED = 4
# In scans, of which there are ten a second. Trails take a while to grow, so the first are not shown.
FIRST, LAST = 25, 100
# A replay's results trail its readings by a second.
AHEAD = 12
WINDOW = {"width": 1180, "height": 660}
HOUR_NS = 3600 * 10**9
MOST_BYTES = 1_500_000


def screenshots(gateway: GatewayClient, address: str) -> Iterator[PIL.Image.Image]:
    room = Semaphore(AHEAD)

    def readings() -> Iterator[Reading]:
        for reading in Simulation(SEED, (LAST + AHEAD) / 10).readings():
            if isinstance(reading, Scan):
                room.acquire(timeout=30)
            yield reading

    with chromium() as browser:
        page = browser.new_page(viewport=WINDOW)
        page.goto(address)
        page.get_by_text("No robot is streaming").wait_for()
        page.get_by_label("Zoom in", exact=True).click()
        page.mouse.move(0, 0)
        outcomes = gateway.stream(
            "simulated", readings(), Mode.REPLAY, record=True, recorded_unix_ns=time.time_ns() - HOUR_NS
        )
        for number, _ in enumerate(islice((each for each in outcomes if isinstance(each, People)), LAST)):
            page.wait_for_timeout(150)
            if number >= FIRST:
                yield PIL.Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            room.release()


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        local_services(NAMES, Path(folder, "gallery.db")) as services,
    ):
        gateway, identity = services["gateway"].address, services["identity"].address
        known = [figure for figure in CAST if figure is not CAST[1]]
        with IdentityClient(identity) as gallery, DetectorClient(services["detector"].address) as detector:
            for name, crops in crops_by_person(*introductions(known, SEED), print, detector.detect).items():
                gallery.enroll(name, crops)
        with serving(gateway, identity, port=0) as address, GatewayClient(gateway) as client:
            first, *rest = screenshots(client, address)
    file = io.BytesIO()
    first.save(file, "WEBP", save_all=True, append_images=rest, duration=100, quality=60, method=4)
    if file.tell() > MOST_BYTES:
        raise SystemExit(f"the animation takes {file.tell()} bytes, which is past {MOST_BYTES}")
    Path(__file__).with_name("view.webp").write_bytes(file.getvalue())


if __name__ == "__main__":
    main()
