"""Defines `whowhere alerts`, which watches a site's events and sends notifications."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli import options


def alerts(
    rules: Annotated[Path, Argument(metavar="RULES.yaml", help="The rules, and the receivers' URLs.")],
    check: Annotated[
        bool, Option("--check", help="Only check the file; if a site is given, its areas and names too.")
    ] = False,
    test: Annotated[bool, Option("--test", help="Only send a trial message to every receiver.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only print what the stored events would have raised.")
    ] = False,
    day: options.Day = None,
    since: options.Since = None,
    until: options.Until = None,
    prints: Annotated[bool, Option("--print", help="Also print each alert as it is raised.")] = False,
    as_json: options.AsJson = False,
    state: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Where unsent alerts are kept.  [default: RULES.state]"),
    ] = None,
    metrics: Annotated[str | None, Option(metavar="HOST:PORT", help="Serve Prometheus metrics here.")] = None,
    gallery: Annotated[
        str | None, Option(metavar="FILE|URL", help="For --check and --dry-run, in place of a running site.")
    ] = None,
    identity: options.ServiceAddress = None,
    gateway: options.ServiceAddress = None,
    credentials: options.Credentials = None,
) -> None:
    """Send alerts by a file's rules, to webhooks, MQTT, e-mail or chat, until Ctrl-C.

    Example: whowhere alerts rules.yaml --dry-run --since 2d --gallery staff.db
    """
    from whowhere.errors import InvalidInputError
    from whowhere.transport import default_address
    from whowhere_tools.alerts import actions
    from whowhere_tools.alerts.metrics import serve
    from whowhere_tools.alerts.rule_file import read_rule_file
    from whowhere_tools.operations.connect import Endpoint
    from whowhere_tools.output.terminal import say, show
    from whowhere_tools.site.connection import connect_to_site
    from whowhere_tools.site.times import parse_span

    if check + test + dry_run > 1:
        raise InvalidInputError("give only one of --check, --test and --dry-run")
    if (day or since or until) and not dry_run:
        raise InvalidInputError("--day, --since and --until are for --dry-run")
    if gallery and not (check or dry_run):
        raise InvalidInputError("--gallery is for --check and --dry-run; alerts come from running services")
    file, span = read_rule_file(rules), parse_span(day, since, until)
    address = identity or default_address("identity", credentials)
    if check:
        if gallery or identity:
            with connect_to_site(gallery, identity, credentials) as site:
                for mistake in file.unknown_to(site):
                    raise mistake
        show(f"{rules} is valid. Rules: {len(file.rules)}. Receivers: {len(file.receivers)}.")
    elif test:
        actions.send_trials(file)
    elif dry_run:
        with connect_to_site(gallery, identity if gallery else address, credentials) as site:
            actions.dry_run(file, site, *span, as_json)
    else:
        if metrics:
            say(f"The metrics are at http://{serve(metrics)}/metrics")
        actions.watch(
            file,
            Endpoint(address, credentials),
            Endpoint(gateway or default_address("gateway", credentials), credentials),
            state or rules.with_suffix(".state"),
            prints=prints or as_json,
            as_json=as_json,
        )
