"""A command starts quickly, because it loads only what it needs."""

import json
import shutil
import subprocess
import sys

import pytest
from alembic.script import ScriptDirectory

from support.gallery import GREEN, named, serving_here, stored, views
from support.helpers import ROOT
from whowhere import InvalidInputError
from whowhere_services.identity.storage.schema import FORMATS

# This runs a command, and prints the modules that it imported, and "a process" if it started one.
WATCHED = """
import atexit, json, sys
started = []
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append("a process"))
atexit.register(lambda: print(json.dumps([*started, *sys.modules])))
from whowhere_cli.__main__ import main
main()
"""
NEVER = {"a process", "alembic", "onnx", "onnxruntime", "psycopg", "scipy", "sklearn", "torch"}
SERVICE = {"sqlalchemy", "cv2", "pydantic_settings"}


@pytest.fixture
def path(tmp_path):
    return shutil.copy(ROOT / f"tests/data/galleries/{FORMATS[-1]}.db", tmp_path / "gallery.db")


def loaded_by(line, folder):
    command = [sys.executable, "-c", WATCHED, *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return set(json.loads(done.stdout.splitlines()[-1]))


@pytest.mark.parametrize(
    ("line", "also_unneeded"),
    [
        ("--help", SERVICE | {"grpc", "numpy"}),
        ("models list", SERVICE),
        ("people list", set()),
        ("people forget blue", set()),
        ("history robots", set()),
    ],
)
def test_a_command_that_needs_no_network_loads_none_and_starts_no_process(path, line, also_unneeded):
    loaded = loaded_by(line, path.parent)
    assert "typer" in loaded
    assert loaded & (NEVER | also_unneeded) == set()


def test_a_command_loads_nothing_of_a_service_that_is_running(path):
    with serving_here(path) as client:
        assert loaded_by(f"people list --identity {client.address}", path.parent) & (NEVER | SERVICE) == set()


def test_a_service_that_loads_on_demand_reads_no_outfit_until_a_crop_comes(path):
    stored(
        path,
        "update outfits set views = x'00' where person_id in (select id from people where name = 'blue')",
    )
    with serving_here(path, load_on_demand=True) as client:
        client.rename("green", "lime")
        with pytest.raises(InvalidInputError, match="an outfit's vectors"):
            client.identify(views(GREEN, 1))
        client.forget("blue")
        assert named(client, GREEN) == ["lime"]


def test_the_list_of_formats_is_that_of_the_migrations():
    scripts = ScriptDirectory(ROOT / "services/whowhere_services/identity/storage/migrations")
    assert tuple(each.revision for each in scripts.walk_revisions())[::-1] == FORMATS
