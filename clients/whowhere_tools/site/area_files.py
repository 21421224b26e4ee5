"""Reads and writes the YAML file of a site's areas."""

import io
from collections.abc import Container, Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from ruamel.yaml import YAML

from whowhere.errors import InvalidInputError
from whowhere.maps import DEFAULT_LINGER_S, Area
from whowhere.readings import MAP_FRAME
from whowhere_services.common.areas import checked_area
from whowhere_services.runtime.yaml_lines import mistake, read_model


class _Options(BaseModel):
    """Holds what an area may say beside its corners. At the top of the file, these are defaults for all."""

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    map: str = ""
    frame: str = MAP_FRAME
    robot: str = ""
    linger_s: float = DEFAULT_LINGER_S


class _Area(_Options):
    corners: list[tuple[float, float]]


class _AreasFile(_Options):
    areas: dict[str, _Area]


def read_areas(path: Path, map_names: Container[str] | None = None) -> list[Area]:
    """Return a file's areas. A mistake is reported with its line, as is a map that `map_names` lacks."""
    described = read_model(_AreasFile, path, keeps_text=True)
    areas: dict[str, Area] = {}
    for name, given in described.areas.items():
        own = given.model_dump(exclude_unset=True, exclude={"corners"})
        # An area that says where it lies takes neither the default map nor the default frame.
        inherited = {"robot", "linger_s"} | (set() if own.keys() & {"map", "frame"} else {"map", "frame"})
        try:
            area = checked_area(
                Area(name, tuple(given.corners), **described.model_dump(include=inherited) | own)
            )
        except InvalidInputError as error:
            raise mistake(path, ("areas", name), str(error)) from None
        if area.map and map_names is not None and area.map not in map_names:
            cause = f"the site has no map called {area.map!r}; add it with `whowhere maps add`"
            raise mistake(path, ("areas", name, "map") if "map" in own else ("map",), cause)
        if area.name in areas:
            raise mistake(path, ("areas", name), "an earlier area has this name")
        areas[area.name] = area
    return list(areas.values())


def areas_yaml(areas: Iterable[Area]) -> str:
    """Return the text of a file from which `read_areas` gives these areas."""
    described = {
        area.name: _Area(**{key: value for key, value in vars(area).items() if key != "name"})
        for area in areas
    }
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.dump(_AreasFile(areas=described).model_dump(mode="json", exclude_defaults=True), text)
    return text.getvalue()
