"""Tests reading credentials files, and choosing between a file, the variable and no credentials."""

import json

import pytest

from whowhere import GatewayClient, InvalidInputError
from whowhere.credentials import NO_CREDENTIALS, VARIABLE, Credentials, own_name
from whowhere.transport import DEFAULT_ADDRESSES, default_address
from whowhere_services.runtime.rights import Right
from whowhere_tools.operations.site_access import SiteAccess


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = SiteAccess(tmp_path_factory.mktemp("site"))
    site.set_up()
    site.move_to({"gateway": "127.0.0.1:1"})
    for right in (Right.READ, Right.STREAM):
        site.grant(right.value, [right], site.folder / right.value)
    return site


@pytest.mark.parametrize(
    "content", [b"", b"\xff", b"[]", b"{}", {"token": "a\nb"}, {"addresses": []}, {"name": 1}]
)
def test_a_bad_credentials_file_is_named(site, tmp_path, content):
    if isinstance(content, dict):
        content = json.dumps(json.loads((site.folder / "read").read_text()) | content).encode()
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InvalidInputError, match=r"bad\.json is not a credentials file"):
        GatewayClient(credentials=tmp_path / "bad.json")


def test_credentials_saved_by_a_windows_editor_are_read(site, tmp_path):
    text = (site.folder / "read").read_text()
    (tmp_path / "saved").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Credentials.read(tmp_path / "saved").token == json.loads(text)["token"]


def test_a_file_wins_over_the_variable_which_is_the_default(site, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(site.folder / "read"))
    assert Credentials.find().name == own_name("robot") == "read"
    assert Credentials.find(site.folder / "stream").name == "stream"
    assert own_name("robot", site.folder / "stream") == "stream"
    assert default_address("gateway") == "127.0.0.1:1"


def test_no_credentials_means_none_even_if_the_variable_is_set(site, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(site.folder / "read"))
    assert Credentials.find(NO_CREDENTIALS) is None
    assert own_name("robot", NO_CREDENTIALS) == "robot"
    assert default_address("gateway", NO_CREDENTIALS) == DEFAULT_ADDRESSES["gateway"]
