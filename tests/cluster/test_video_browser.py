"""A video that whowhere writes plays in a real browser."""

from support.bags import writing
from support.browser import chromium
from support.helpers import succeed
from whowhere_tools.output import drawing
from whowhere_tools.simulator.simulation import Simulation

PLAY_TO_THE_END = """async video => {
    video.muted = true;
    video.currentTime = 0;
    await video.play();
    await new Promise((resolve, reject) => { video.onended = resolve; video.onerror = reject; });
    return [video.videoWidth, video.videoHeight, video.getVideoPlaybackQuality().totalVideoFrames];
}"""


def test_chromium_plays_a_replays_video_to_its_end(services, tmp_path):
    with writing(tmp_path / "bag") as bag:
        bag.robot(list(Simulation(seconds=2).readings()))
    video = tmp_path / "people.mp4"
    succeed("replay", tmp_path / "bag", "--gateway", services["gateway"].address, "--video", video)
    (tmp_path / "page.html").write_text('<video src="people.mp4"></video>')
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        width, height, frames = page.locator("video").evaluate(PLAY_TO_THE_END)
    assert (width, height) == drawing.SIZE
    assert frames >= 20
