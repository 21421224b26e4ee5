"""Types the manual's commands, page by page.

A reference page gets a folder with the files that it names. A guide must make every file by itself.
Here the usual ports are free, and ROS traffic reaches no other machine.
"""

import re
import shutil
import signal
import subprocess
import textwrap
from contextlib import closing, contextmanager, nullcontext

import onnx
import PIL.Image
import pytest
from reader import READY, Reader

from support.bags import writing
from support.examples import GUIDES, PAGES, commands, examples
from support.helpers import ENROLLED, ROOT, WHOWHERE, eventually, filmed, started, succeed
from support.postgres import postgres
from support.receivers import webhook
from support.recognition import saved_network
from support.ros_robot import driving
from support.site import plain_map
from support.yolo_files import YOLO_FORMS, yolo_file
from whowhere import SensorKind
from whowhere_services.identity.models import YUNET
from whowhere_tools.ros.dds.node import Node
from whowhere_tools.simulator.simulation import Simulation
from whowhere_training.detector.scenes import scene

pytestmark = pytest.mark.timeout(400)
DATABASE = "postgresql://whowhere@db/whowhere"
ADDED = {
    "camera": ["door.mp4"],
    "camera --narrate": ["door.mp4"],
    "train detector office --out office.onnx": ["--rounds=1", "--scenes=2"],
}
# These take minutes, and have tests of their own on less data.
LONG_TRAININGS = {"laser", "identity", "data/photos", "monday.bag", "tiles", "drives"}


def save_a_drive(folder):
    drive = list(Simulation(seconds=2).with_truth())
    with writing(folder / "hall.bag") as bag:
        bag.robot([reading for reading, _ in drive])
    with writing(folder / "two.bag") as bag:
        bag.robot(list(Simulation(seconds=1, cameras=2).readings()))
    for name in ("monday.bag", "tuesday.bag"):
        (folder / name).symlink_to("hall.bag")
    frames = [(reading, truths) for reading, truths in drive if truths and reading.kind is SensorKind.COLOR]
    rows = [",".join(map(str, truth.label)) for _, truths in frames for truth in truths]
    (folder / "who.csv").write_text("\n".join(["stamp_ns,person,x,y", *rows]))
    filmed(folder / "door.mp4", [frame for frame, _ in frames])
    for name, (frame, _) in zip(("hall", "door", "empty"), frames[::5], strict=False):
        (folder / f"{name}.jpg").write_bytes(frame.image.message.file)


def save_a_labelled_set(folder):
    scenes = [scene(10**6 + seed) for seed in range(60)]
    chosen = [each for present in (0, 1) for each in [s for s in scenes if s.present == present][:10]]
    for kind, name in zip(chosen[0].images, ("rgb/{}.jpg", "depth/{}.png", "thermal/{}.tif"), strict=True):
        (folder / name).parent.mkdir(parents=True)
        for number, each in enumerate(chosen):
            PIL.Image.fromarray(each.images[kind]).save(folder / name.format(number))
    rows = [f"{number},{each.present:d}" for number, each in enumerate(chosen)]
    (folder / "labels.csv").write_text("\n".join(["frame,present", *rows]))
    rows = [",".join(map(str, [number, *box])) for number, each in enumerate(chosen) for box in each.boxes]
    (folder / "boxes.csv").write_text("\n".join(["frame,x0,y0,x1,y1", *rows]))


@pytest.fixture(scope="module")
def readers_files(crops, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    save_a_drive(folder)
    save_a_labelled_set(folder / "shop")
    for figure in ENROLLED[:3]:
        (own := folder / "crops" / figure.name).mkdir(parents=True)
        for number, crop in enumerate(crops[figure.name][:12]):
            PIL.Image.fromarray(crop.rgb()).save(own / f"{number}.png")
    links = {"office": "shop", "people": "crops", "color": "shop/rgb", "ceiling.tif": "shop/thermal/0.tif"}
    for name, target in (links | {"depth": "shop/depth", "thermal": "shop/thermal"}).items():
        (folder / name).symlink_to(target)
    (folder / "rig.yaml").write_text("color:\n  mount: {z: 1.0}\n  field_of_view_deg: [70]\n")
    (folder / "ground.png").write_bytes(plain_map("ground").png)
    (folder / "ground.yaml").write_text("image: ground.png\nresolution: 0.5\norigin: [-20, -15, 0]\n")
    (folder / "areas.yaml").write_text(examples("docs/reference/site.md", "yaml", {})[0])
    onnx.save(yolo_file(YOLO_FORMS["v8"]), folder / "yolo11n.onnx")
    saved_network(folder / "osnet.onnx")
    succeed("enroll", "crops", "--gallery", "staff.db", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def database():
    with postgres() as server:
        yield server.url


@pytest.fixture(scope="module")
def ros_robot(network):
    # With a neighbour, this machine is on a network.
    with closing(network.add_host()), driving(Node(0, loopback=False)) as robot:
        robot.senders["laser"] = robot.walker
        yield robot


@contextmanager
def site_for_alerts(folder):
    """Run an identity service, and write the page's rules with a webhook in place of each receiver."""
    succeed("access", "init", "localhost", "--no-ingress", cwd=folder)
    with webhook() as hook, started("identity", listen="127.0.0.1:7474", gallery=folder / "live.db"):
        rules = textwrap.dedent(examples("docs/reference/alerts.md", "yaml", {})[0])
        (folder / "rules.yaml").write_text(re.sub(r"\w+://.*", hook.url, rules))
        yield
    assert [each["kind"] for each in hook.alerts()] == ["test", "test"]


def type_in(words, folder):
    with (
        (log := folder.parent / "log").open("w") as file,
        subprocess.Popen([WHOWHERE, *words], cwd=folder, stdout=file, stderr=file) as process,
    ):
        try:
            eventually(lambda: process.poll() is not None or any(map(log.read_text().count, READY)), 200)
            ends_by_itself = words[0] == "camera" or (words[0] == "demo" and "--watch" not in words)
            if not ends_by_itself:
                process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0, f"{words}: {log.read_text()}"
        finally:
            process.terminate()


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) and page not in GUIDES])
def test_the_commands_of_a_page_run_in_turn(page, readers_files, database, ros_robot, tmp_path):
    folder = shutil.copytree(readers_files, tmp_path / "reader", symlinks=True)
    (tmp_path / "shared").symlink_to(shared := ROOT.parent / "shared")
    (folder / "badges").symlink_to(shared / "data/faces/classroom_queue")
    with site_for_alerts(folder) if page == "docs/reference/alerts.md" else nullcontext():
        for words in commands(page):
            if "--faces" in words and not (shared.is_dir() and YUNET.path.is_file()):
                pytest.skip("the portraits in ../shared/data or the face models are not here")
            needs_shared = any(word.startswith("../shared") for word in words)
            if words[0] == "train" and (needs_shared or LONG_TRAININGS.intersection(words)):
                continue
            if needs_shared and not shared.is_dir():
                pytest.skip("the real data in ../shared/data is not here")
            type_in(
                [word.replace(DATABASE, database) for word in words] + ADDED.get(" ".join(words), []), folder
            )


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_works_with_nothing_but_its_own_page(page, request, tmp_path):
    if any(words[0] == "ros" for words in commands(page)):
        request.getfixturevalue("ros_robot")
    (folder := tmp_path / "clone").mkdir()
    (folder / "examples").symlink_to(ROOT / "examples")
    with webhook() as hook, closing(Reader(folder, receiver_url=hook.url)) as reader:
        reader.follow(page)
