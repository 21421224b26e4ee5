"""Commands that keep a site's certificates and callers."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli.commands import DEFAULT_SITE, SiteFolder, app
from whowhere_services.runtime.rights import Right

access = typer.Typer(help="Make certificates, and say who may call.", no_args_is_help=True)
app.add_typer(access, name="access")

Name = Annotated[str, Argument(help="The caller. A robot can stream only under this name.")]


@access.command()
def init(
    address: Annotated[str, Argument(metavar="HOST[:PORT]", help="Where robots reach the services.")],
    ingress: Annotated[
        bool, Option(help="All four are at one port, 443 unless given. Else at 7471 and those after it.")
    ] = True,
    site: SiteFolder = DEFAULT_SITE,
) -> None:
    """Make a site's folder, or renew its certificate.

    Example: whowhere access init whowhere.example.com
    """
    from whowhere_cli import access as work
    from whowhere_tools.operations.site_access import SiteAccess

    work.init(SiteAccess(site), address, ingress)


@access.command()
def grant(
    name: Name,
    rights: Annotated[list[Right], Argument(case_sensitive=False)],
    out: Annotated[Path, Option(metavar="F.json", help="The credentials file to write.")],
    site: SiteFolder = DEFAULT_SITE,
) -> None:
    """Write a caller's credentials. Its earlier ones stop working.

    Example: whowhere access grant porter-1 stream confirm --out porter-1.json
    """
    from whowhere_cli import access as work
    from whowhere_tools.operations.site_access import SiteAccess

    work.grant(SiteAccess(site), name, rights, out)


@access.command()
def revoke(name: Name, site: SiteFolder = DEFAULT_SITE) -> None:
    """Refuse a caller from now on, and end its streams."""
    from whowhere_tools.operations.site_access import SiteAccess

    SiteAccess(site).revoke(name)


@access.command("list")
def show(site: SiteFolder = DEFAULT_SITE) -> None:
    """List the callers and their rights."""
    from whowhere_cli import access as work
    from whowhere_tools.operations.site_access import SiteAccess

    work.show(SiteAccess(site))


@access.command()
def secrets(
    site: SiteFolder = DEFAULT_SITE,
    cert_manager: Annotated[
        bool, Option("--cert-manager", help="Give the authority, in place of the certificate.")
    ] = False,
) -> None:
    """Print the site as Kubernetes Secrets.

    Example: whowhere access secrets | kubectl apply --server-side -f -
    """
    from whowhere_cli import access as work
    from whowhere_tools.operations.site_access import SiteAccess

    work.print_secrets(SiteAccess(site), cert_manager)
