"""Getting the services' networks ready on this machine."""

from collections.abc import Callable, Iterable

from whowhere.errors import WhowhereError
from whowhere_services.runtime.models.registry import Model, models_of


def fetch(model: Model, say: Callable[[str], None]) -> None:
    if not model.path.is_file():
        from whowhere_services.runtime.models import fetch as building

        say(f"Building {model.path} from {model.source.repository}, once.")
        building.fetch(model)


def prepare(services: Iterable[str], say: Callable[[str], None]) -> dict[str, str]:
    """Fetch what these services load. Returns the cause for each service whose model is still missing."""
    causes = {}
    for service in services:
        try:
            for model in models_of(service):
                fetch(model, say)
        except (WhowhereError, OSError) as error:
            causes[service] = str(error)
    return causes
