"""Writes the picture of `whowhere doctor --picture`, and reports on it."""

from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere_tools.doctor.report import Report
from whowhere_tools.output.file_kinds import PICTURE
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.scan_overlay import NEEDS, draw_overlay, save_picture, with_caption


def check_picture_path(path: Path) -> None:
    """Raise an error if the picture could not be written to this path."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InvalidInputError(f"--picture {path} must end in .png or .jpg")
    OutputFile(path, PICTURE).check()


def write_picture(report: Report, path: Path) -> None:
    """Draw the report's overlays to a file, one camera below the other, and add the outcome to the report."""
    drawn, errors = {}, [] if report.overlays else [NEEDS]
    for name, overlay in report.overlays.items():
        try:
            drawn[name] = draw_overlay(overlay)
        except InvalidInputError as error:
            errors.append(f"{name}: {error}")
    for cause in errors:
        report.fault(
            "picture", f"it cannot be drawn: {cause}", "fix the faults above, or leave out --picture"
        )
    if not drawn:
        return
    save_picture([with_caption(image, name) for name, (image, _) in drawn.items()], path)
    total = sum(count for _, count in drawn.values())
    report.ok("picture", f"wrote {path}, with {total} of the scan's returns in view")
    for name, (_, count) in drawn.items():
        # A rear camera may rightly look where the laser does not.
        if total and not count:
            fix = "unless it is meant to look elsewhere, check its mount's angles"
            report.note("picture", f"{name} sees nothing that the laser sees", fix)
        elif not count:
            report.fault("picture", f"{name} sees nothing that the laser sees", "check both mounts' angles")
