"""Each format of bag is read in order and in bounded memory, whether it is sound or damaged."""

import shutil
import sqlite3
import struct
import tempfile
import tracemalloc
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.writer import CompressionType, Writer
from rosbags.highlevel import AnyReader

from support.bags import START, read, writing
from support.helpers import TENTH, legs_scan
from whowhere import Frame, InvalidInputError, Problem, Scan, Transform
from whowhere_tools.ros.bag.formats.bag_reader import BagReader
from whowhere_tools.sources.recording import open_recording

SCAN = legs_scan(START, [], beams=4000)
COUNT = 100
STAMPS = [START + k * TENTH for k in range(COUNT)]
FILES = ["plain.bag", "bz2.bag", "lz4.bag", "plain.mcap", "zstd.mcap", "lz4.mcap", "loose.mcap", "plain.db3"]


def record(path, stamps=STAMPS, **options):
    """Write a bag of scans. They are noisy, so that compression does not shrink the bag much."""
    rng = np.random.default_rng(0)
    with writing(path, **options) as bag:
        for ns in stamps:
            bag.scan(replace(SCAN, stamp_ns=ns, ranges=SCAN.ranges + rng.random(4000, "f4") / 100))
    return path


def convert(source, target, **options):
    """Copy the messages into an MCAP file from another writer, as `mcap convert` does."""
    with AnyReader([source]) as reader, target.open("wb") as file:
        writer, (connection,) = Writer(file, **options), reader.connections
        writer.start("ros2" if reader.is2 else "ros1")
        name = connection.msgtype if reader.is2 else connection.msgtype.replace("/msg/", "/")
        schema = writer.register_schema(name, "ros2msg" if reader.is2 else "ros1msg", b"")
        channel = writer.register_channel(connection.topic, "cdr" if reader.is2 else "ros1", schema)
        for _, ns, data in reader.messages():
            writer.add_message(channel, ns, data, ns)
        writer.finish()


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    record(folder / "plain.bag")
    for packing in ("bz2", "lz4"):
        record(folder / f"{packing}.bag", compression=packing)
    for storage, suffix in (("mcap", "mcap"), ("sqlite3", "db3")):
        shutil.copy(
            next(record(folder / storage, storage=storage).glob(f"*.{suffix}")), folder / f"plain.{suffix}"
        )
        for packing in ("file", "message"):
            record(folder / f"{storage}_{packing}", storage=storage, compression=packing)
    convert(folder / "mcap", folder / "zstd.mcap")
    convert(folder / "mcap", folder / "lz4.mcap", compression=CompressionType.LZ4)
    convert(folder / "mcap", folder / "loose.mcap", use_chunking=False)
    convert(folder / "mcap", folder / "no_summary.mcap", use_statistics=False, repeat_channels=False)
    convert(folder / "plain.bag", folder / "ros1.mcap")
    return folder


def stamps_and_causes(path):
    found = read(path, (Scan, Problem))
    return [each.stamp_ns for each in found if isinstance(each, Scan)], [
        each.cause for each in found if isinstance(each, Problem)
    ]


@pytest.mark.parametrize(
    "name",
    [
        *FILES,
        *(
            f"{storage}{form}"
            for storage in ("mcap", "sqlite3")
            for form in ("", "/metadata.yaml", "_file", "_message")
        ),
        "no_summary.mcap",
        "ros1.mcap",
    ],
)
def test_every_container_gives_every_scan(bags, name):
    recording = open_recording(bags / name, {})
    assert (recording.result_count, recording.seconds) == (COUNT, pytest.approx(9.9, abs=0.01))
    assert stamps_and_causes(bags / name) == (STAMPS, [])


def test_a_compressed_file_leaves_no_copy_behind(bags, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    recording = open_recording(bags / "sqlite3_file", {})
    assert list(tmp_path.iterdir())
    del recording
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", FILES)
def test_a_bag_that_is_cut_short_gives_its_scans_so_far_and_says_so(bags, tmp_path, name):
    data = (bags / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 9 // 10])
    stamps, (cause,) = stamps_and_causes(tmp_path / name)
    assert stamps == STAMPS[: len(stamps)]
    # bz2 gives nothing of a block until its end, and a block is most of a chunk.
    assert len(stamps) >= (60 if "bz2" in name else 80)
    assert "cut short" in cause


def test_a_bag_whose_recorder_was_killed_is_read(bags, tmp_path):
    data = bytearray((bags / "plain.bag").read_bytes())
    at = data.index(b"index_pos=") + 10
    (end,) = struct.unpack_from("<Q", data, at)
    data[at : at + 8] = bytes(8)
    (tmp_path / "run.bag.active").write_bytes(data[:end])
    stamps, (cause,) = stamps_and_causes(tmp_path / "run.bag.active")
    assert (stamps, "cut short" in cause) == (STAMPS, True)


def test_a_bag_with_no_index_shows_a_sensor_that_starts_late(tmp_path):
    with writing(tmp_path / "late.bag") as bag:
        for k in range(600):
            bag.scan(replace(SCAN, stamp_ns=START + k * TENTH))
            if k >= 500:
                bag.image("/camera/image_raw", START + k * TENTH, np.zeros((8, 8, 3), "u1"), "rgb8")
    (tmp_path / "cut.bag").write_bytes((tmp_path / "late.bag").read_bytes()[:-100])
    assert len(read(tmp_path / "cut.bag", Frame)) == 100


@pytest.mark.parametrize("name", ["bz2.bag", "zstd.mcap"])
def test_a_damaged_chunk_costs_only_itself(bags, tmp_path, name):
    data = bytearray((bags / name).read_bytes())
    data[10_000:10_100] = bytes(100)
    (tmp_path / name).write_bytes(data)
    stamps, (cause,) = stamps_and_causes(tmp_path / name)
    assert (stamps[-30:], "the file is damaged here" in cause) == (STAMPS[-30:], True)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    for name, storage in (("a.bag", "mcap"), ("b", "mcap"), ("c", "sqlite3")):
        with writing(folder / name, storage) as bag:
            for ns in STAMPS[:3]:
                bag.tf("/tf", ns, "odom", "base_link", Transform())
                bag.scan(legs_scan(ns, [], beams=8))
                bag.image("/image", ns, np.zeros((2, 2), "u1"), "mono8")
    return [folder / "a.bag", folder / "b/b.mcap", folder / "c/c.db3"]


@settings(max_examples=200)
@given(st.integers(0, 2), st.integers(0, 2**32), st.booleans())
def test_no_damage_gives_anything_but_readings_problems_or_a_refusal(small, which, seed, is_cut):
    rng, data = np.random.default_rng(seed), np.fromfile(small[which], "u1")
    data[rng.choice(np.flatnonzero((data != 0) & (data != 32)), 4)] = rng.integers(0, 256, 4)
    path = small[0].with_name(f"damaged{small[which].suffix}")
    data[: rng.integers(len(data)) if is_cut else None].tofile(path)
    try:
        assert len(read(path, Scan)) <= 3
    except InvalidInputError as error:
        assert "\n" not in str(error)  # noqa: PT017


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", "mcap"), ("sqlite3", "db3"), ("mcap", "bag")])
@pytest.mark.parametrize("metadata", [None, "", "listed"])
@pytest.mark.parametrize("form", ["run_{0}.{1}", "{0}_run_2026_01_31-14_{0:02}_09.{1}"])
def test_a_split_bag_is_one_recording(tmp_path, storage, suffix, metadata, form):
    (folder := tmp_path / "run").mkdir()
    names = [form.format(number, suffix) for number in (9, 10, 11)]
    for k, name in enumerate(names):
        part = record(
            tmp_path / (name if suffix == "bag" else str(k)), STAMPS[2 * k : 2 * k + 2], storage=storage
        )
        (part if suffix == "bag" else next(part.glob(f"*.{suffix}"))).rename(folder / name)
    if metadata is not None:
        listed = f"rosbag2_bagfile_information: {{relative_file_paths: {names}}}"
        (folder / "metadata.yaml").write_text(metadata and listed)
    assert stamps_and_causes(folder) == (STAMPS[:6], [])
    if metadata:
        (folder / names[1]).unlink()
    else:
        (folder / names[1]).write_bytes(b"")
    stamps, (cause,) = stamps_and_causes(folder)
    assert (stamps, cause[:14]) == (STAMPS[:2] + STAMPS[4:6], "it is left out")


@pytest.mark.parametrize("other", ["0_run_2026_02_01-09_00_00.mcap", "1_walk_2026_01_31-14_06_09.mcap"])
def test_the_parts_of_two_split_bags_are_not_joined(tmp_path, other):
    for name in ("0_run_2026_01_31-14_05_09.mcap", other):
        (tmp_path / name).touch()
    with pytest.raises(InvalidInputError, match="it holds several"):
        read(tmp_path)


def test_a_folder_of_unrelated_bags_lists_them(bags):
    with pytest.raises(InvalidInputError, match=r"choose one: bz2\.bag, loose\.mcap"):
        read(bags)


@pytest.mark.parametrize("name", ["by_topic.bag", "by_topic"])
def test_a_bag_that_was_written_topic_by_topic_is_read_in_time(tmp_path, name):
    with writing(tmp_path / name) as bag:
        for topic in ("/a", "/b"):
            for ns in STAMPS:
                bag.scan(replace(SCAN, stamp_ns=ns), topic)
    assert [each.stamp_ns for each in read(tmp_path / name, Scan, laser=["/a", "/b"])] == sorted(2 * STAMPS)


@pytest.mark.parametrize(("suffix", "storage"), [(".bag", "mcap"), ("", "mcap"), ("", "sqlite3")])
def test_a_bag_ten_times_longer_takes_no_more_memory(tmp_path, suffix, storage):
    peaks = []
    for count in (200, 2000):
        path = tmp_path / f"of_{count}{suffix}"
        record(path, [START + k * TENTH for k in range(count)], storage=storage)
        open_recording(path, {})
        tracemalloc.start()
        assert sum(isinstance(each, Scan) for each in open_recording(path, {}).readings()) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0] + 50_000


@pytest.mark.parametrize("suffixes", [("", "-wal", "-shm"), ("", "-wal")])
def test_a_killed_recorders_log_is_read_and_nothing_is_written_beside_it(bags, tmp_path, suffixes):
    (folder := tmp_path / "killed #1").mkdir()
    with closing(sqlite3.connect(shutil.copy(bags / "plain.db3", tmp_path))) as database:
        database.execute("PRAGMA journal_mode = WAL")
        last = "SELECT topic_id, timestamp + 1, data FROM messages ORDER BY id DESC LIMIT 1"
        database.execute(f"INSERT INTO messages (topic_id, timestamp, data) {last}")
        database.commit()
        for suffix in suffixes:
            shutil.copy(tmp_path / f"plain.db3{suffix}", folder)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    assert stamps_and_causes(folder) == ([*STAMPS, STAMPS[-1]], [])
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zstandard.compress(bytes(1000))[:-2], "the message is damaged"),
        # This is the header of a Zstandard frame that claims 2 GiB.
        (zstandard.FRAME_HEADER + struct.pack("<BBQ", 0xC0, 0, 2**31), "bytes in a message"),
    ],
)
def test_a_compressed_message_that_is_damaged_or_huge_costs_only_itself(bags, tmp_path, data, cause):
    path = shutil.copy(bags / "sqlite3_message/sqlite3_message.db3", tmp_path / "run.db3")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE messages SET data = ? WHERE timestamp = ?", (data, STAMPS[5]))
    stamps, (reported,) = stamps_and_causes(path)
    assert stamps == STAMPS[:5] + STAMPS[6:]
    assert cause in reported


def test_a_chunk_that_claims_an_absurd_size_is_refused_and_costs_only_itself(bags, tmp_path):
    data = bytearray((bags / "lz4.bag").read_bytes())
    struct.pack_into("<I", data, data.index(b"size=") + len(b"size="), 2**31)
    (tmp_path / "run.bag").write_bytes(data)
    stamps, (cause,) = stamps_and_causes(tmp_path / "run.bag")
    assert stamps[-30:] == STAMPS[-30:]
    assert "bytes in a chunk" in cause


def test_the_reader_does_not_open_a_chunk_that_has_no_wanted_topic(tmp_path):
    path = tmp_path / "run.bag"
    with writing(path, compression="bz2") as bag:
        for topic in ("/unwanted", "//wanted/"):
            for ns in STAMPS:
                bag.scan(replace(SCAN, stamp_ns=ns), topic)
    path.write_bytes(path.read_bytes().replace(b"BZh", b"???", 1))
    reader = BagReader(path)
    assert reader.topic_types == dict.fromkeys(("/unwanted", "/wanted"), "sensor_msgs/msg/LaserScan")
    assert isinstance(next(reader.messages(["/unwanted"])), Problem)
    assert [(each.topic, each.arrived_ns) for each in reader.messages(["/wanted"])] == [
        ("/wanted", ns) for ns in STAMPS
    ]
