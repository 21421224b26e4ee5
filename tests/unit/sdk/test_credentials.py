"""Tests reading credentials files, and choosing between a file, the variable and no credentials."""

import json

import pytest

from whowhere import GatewayClient, InvalidInputError
from whowhere.credentials import Credentials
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
