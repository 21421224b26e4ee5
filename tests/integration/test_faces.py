"""Real portraits are enrolled and named, with the published networks."""

import io
import shutil
import zipfile

import numpy as np
import PIL.Image
import pytest

from support.faces import import_face
from support.gallery import BLUE, GREEN, named, serving_here, views
from support.helpers import json_lines, run, succeed
from whowhere import Image, InvalidInputError, NotFoundError, UnavailableError
from whowhere.images import as_messages
from whowhere.v1 import identity_pb2 as pb
from whowhere_services.identity.models import SFACE, YUNET
from whowhere_services.runtime.models.fetch import fetch
from whowhere_services.runtime.models.registry import FOLDER_VARIABLE, models_of


def models_folder(folder, monkeypatch):
    """Switch to a models' folder that has only the networks for clothes."""
    folder.mkdir(exist_ok=True)
    for model in models_of("identity"):
        if not model.is_for_faces:
            fetch(model)
            (folder / model.path.name).symlink_to(model.path)
    monkeypatch.setenv(FOLDER_VARIABLE, str(folder))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return folder


@pytest.fixture(scope="module")
def photo(shared, tmp_path_factory):
    """Put the face models in place, and yield a function that opens a photograph of LFW's train split."""
    sources = [shared.parent / "models" / model.source.file for model in (YUNET, SFACE)]
    if not all(each.is_file() for each in sources):
        pytest.skip("the face models in ../shared/models are not here")
    with pytest.MonkeyPatch.context() as patch, zipfile.ZipFile(shared / "identity/lfw/crops.zip") as archive:
        folder = models_folder(tmp_path_factory.mktemp("models"), patch)
        for source in sources:
            (folder / source.name).symlink_to(source)
        fetch(SFACE)
        yield lambda person, number: PIL.Image.open(io.BytesIO(archive.read(f"p{person:03}_{number}.jpg")))


@pytest.fixture
def client(photo, tmp_path):
    with serving_here(tmp_path / "gallery.db") as client:
        for person, name in enumerate(["ann", "bob"]):
            client.enroll_faces(name, np.asarray(photo(person, 0)))
        yield client


def saved(picture, kind="JPEG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return Image.from_file_bytes(file.getvalue())


def side_by_side(*pictures):
    return np.hstack([np.asarray(each) for each in pictures])


def body(portrait, top):
    """Return a drawn crop with a real head, about 35 pixels wide."""
    crop = np.asarray(PIL.Image.fromarray(views(top, 1, 50)[0]).resize((120, 288))).copy()
    crop[:55, 35:85] = portrait.crop((58, 45, 192, 192)).resize((50, 55), PIL.Image.Resampling.BOX)
    return crop


def test_portraits_are_named_however_they_were_saved(client, photo):
    picture, phone, turned = photo(0, 1), PIL.Image.new("RGB", (3000, 4000), "grey"), PIL.Image.Exif()
    phone.paste(picture.resize((800, 800)), (1500, 300))
    turned[0x0112] = 6
    forms = {
        "phone": saved(phone.rotate(90, expand=True), exif=turned),
        "grey": saved(picture.convert("L")),
        "alpha": saved(picture.convert("RGBA"), "PNG"),
        "palette": saved(picture.convert("P"), "PNG"),
        "cmyk": saved(picture.convert("CMYK")),
        "badge": saved(picture.crop((65, 45, 185, 205)).resize((600, 800))),
        "small": saved(picture.resize((80, 80))),
        "tilted": saved(picture.rotate(20)),
    }
    names = {form: each.name for form, each in zip(forms, client.identify_faces(forms.values()), strict=True)}
    assert names == dict.fromkeys(forms, "ann")
    (stranger,) = client.identify_faces(np.asarray(photo(2, 0)))
    assert (stranger.name, stranger.refusal, stranger.signature) == (None, "", None)
    checks = client.verify_faces("bob", [np.asarray(photo(person, 1)) for person in range(3)])
    assert [each.accepted for each in checks] == [False, True, False]


def test_portraits_that_cannot_be_used_are_refused_with_the_reason(client, photo):
    wall, pair = views(GREEN, 1)[0], side_by_side(photo(2, 0), photo(3, 0))
    with pytest.raises(
        InvalidInputError, match=r"portrait 1: no face was found; portrait 2: it shows 2 faces"
    ):
        client.enroll_faces("cy", [wall, pair])
    assert [each.name for each in client.people()] == ["ann", "bob"]
    assert "no face" in client.identify_faces(wall)[0].refusal

    mixed = [np.asarray(photo(*each)) for each in ((2, 0), (2, 1), (4, 0), (2, 2))]
    enrolled = client.enroll_faces("cy", [*mixed, wall])
    assert (enrolled.face_views, list(enrolled.left_out)) == (3, [2, 4])


def test_the_same_portrait_under_another_name_corrects_the_name(client, photo):
    assert client.enroll_faces("anne", np.asarray(photo(0, 0))).merged == ("ann",)
    assert client.identify_faces(np.asarray(photo(0, 1)))[0].name == "anne"


def test_a_face_on_a_body_names_new_clothes_and_unmasks_borrowed_ones(client, photo):
    client.enroll("ann", [body(photo(0, number), GREEN) for number in range(4)])
    crops = [body(photo(0, 1), BLUE), body(photo(2, 0), GREEN)]
    assert [each.name for each in client.identify(crops, with_faces=False)] == [None, "ann"]
    assert [each.name for each in client.identify(crops)] == ["ann", None]

    # A gateway sends small crops, and the heads beside them.
    request = pb.IdentifyRequest(
        crops=as_messages(views(BLUE, 2)), face_crops=[1], heads=as_messages(crops[0][:120])
    )
    first, second = client._stub.Identify(request).identifications
    assert (first.HasField("face"), second.face.name, second.face.is_clear) == (False, "ann", True)


def test_a_confirmation_enrols_the_clear_faces_among_its_heads(client, photo):
    heads = as_messages([body(photo(2, 0), GREEN)[:120], views(GREEN, 1)[0]])
    request = pb.EnrollRequest(name="cy", heads=heads, confirmation=pb.Confirmation(robot="guard"))
    assert client._stub.Enroll(request).face_views == 1
    assert client.identify_faces(np.asarray(photo(2, 1)))[0].name == "cy"


def test_faces_are_exported_merged_audited_and_forgotten(client, photo, tmp_path):
    exported = list(client.export_outfits(["ann"]))
    assert [each.detail for each in client.audit() if each.action == "enroll"] == ["crops: 0, faces: 1"] * 2
    client.forget("ann")
    assert exported[0].views not in (tmp_path / "gallery.db").read_bytes()
    probe = np.asarray(photo(0, 1))
    assert client.identify_faces(probe)[0].name is None
    client.import_outfits(exported)
    assert client.identify_faces(probe)[0].name == "ann"
    client.merge("ann", "bob")
    assert [each.name for each in client.identify_faces([probe, np.asarray(photo(1, 1))])] == ["bob", "bob"]


def test_the_commands_take_subfolders_and_single_files_and_name_what_they_refuse(photo, tmp_path):
    (folder := tmp_path / "badges" / "ann").mkdir(parents=True)
    photo(0, 0).save(folder / "1.jpg")
    photo(1, 0).save(folder.parent / "Bob B. Jones.PNG")
    for path in (folder / "wall.jpg", folder.parent / "cy.jpg"):
        PIL.Image.new("RGB", (200, 200), "white").save(path)
    gallery = "--faces", "--gallery", tmp_path / "staff.db"
    done = run("enroll", folder.parent, *gallery)
    assert f"{folder / 'wall.jpg'} is refused: no face was found" in done.stderr
    assert (done.returncode, "cy.jpg" in done.stderr.splitlines()[-1]) == (1, True)

    shutil.rmtree(folder)
    photo(0, 1).save(folder.parent / "visitor.jpg")
    lines = json_lines(succeed("identify", folder.parent, *gallery, "--json"))
    assert [(each["name"], each.get("refusal")) for each in lines] == [
        ("Bob B. Jones", None),
        (None, "no face was found"),
        ("ann", None),
    ]


def test_without_the_face_models_clothes_go_on_and_the_answer_says_why(tmp_path, monkeypatch):
    models_folder(tmp_path / "models", monkeypatch)
    assert not any(model.is_for_faces for model in models_of("identity"))
    with serving_here(tmp_path / "gallery.db") as client:
        client.enroll("ann", views(GREEN))
        assert client.identify(views(GREEN, 1))[0].face_problem == ""
        with pytest.raises(NotFoundError, match="no face enrolled"):
            client.verify_faces("ann", views(GREEN, 1))
        import_face(client, "ann", 0)
        assert named(client, GREEN) == ["ann"]
        assert "whowhere models fetch --faces" in client.identify(views(GREEN, 1))[0].face_problem
        with pytest.raises(UnavailableError, match="is missing"):
            client.enroll_faces("bob", views(BLUE, 1))


@pytest.mark.parametrize(("face_crops", "heads"), [([1], 0), ([0, 0], 0), ([0], 2), ([], 1)])
def test_faces_that_are_asked_for_in_no_crop_are_refused(tmp_path, face_crops, heads):
    images = as_messages(views(GREEN, 1))
    with serving_here(tmp_path / "gallery.db") as client, pytest.raises(InvalidInputError), client._calling():
        client._stub.Identify(pb.IdentifyRequest(crops=images, face_crops=face_crops, heads=images * heads))
