"""Defines `whowhere access`, which manages a site's certificates and callers."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whowhere_cli import options
from whowhere_services.runtime.rights import Right

group = typer.Typer(help="Make certificates, and say who may call.", no_args_is_help=True)

CallerName = Annotated[str, Argument(help="The caller. A robot can stream only under this name.")]


@group.command()
def init(
    address: Annotated[str, Argument(metavar="HOST[:PORT]", help="Where robots reach the services.")],
    ingress: Annotated[
        bool,
        Option(
            help="With an ingress, all four services share one port (default 443). "
            "Without, they use four consecutive ports (default from 7471)."
        ),
    ] = True,
    site: options.SiteFolder = options.DEFAULT_SITE,
) -> None:
    """Make a site's folder, or renew its certificate.

    Example: whowhere access init whowhere.example.com
    """
    from whowhere_tools.operations.cluster_site import set_up_cluster_site
    from whowhere_tools.operations.site_access import SiteAccess
    from whowhere_tools.output.terminal import say

    access = SiteAccess(site)
    set_up_cluster_site(access, address, has_ingress=ingress)
    say(f"{access.folder} holds a certificate that is good until {access.expiry():%Y-%m-%d}.")


@group.command()
def grant(
    name: CallerName,
    rights: Annotated[list[Right], Argument(case_sensitive=False)],
    out: Annotated[Path, Option(metavar="F.json", help="The credentials file to write.")],
    site: options.SiteFolder = options.DEFAULT_SITE,
) -> None:
    """Write a caller's credentials. Its earlier ones stop working.

    Example: whowhere access grant porter-1 stream confirm --out porter-1.json
    """
    from whowhere.credentials import Credentials
    from whowhere.errors import InvalidInputError
    from whowhere_tools.operations.site_access import SiteAccess
    from whowhere_tools.output.terminal import say

    if out.exists() and Credentials.read(out).name != name:
        raise InvalidInputError(f"{out} holds another caller's credentials")
    SiteAccess(site).grant(name, rights, out)
    say(f"Wrote {out}. Whoever holds it can call as {name}.")


@group.command()
def revoke(name: CallerName, site: options.SiteFolder = options.DEFAULT_SITE) -> None:
    """Refuse a caller from now on, and end its streams."""
    from whowhere_tools.operations.site_access import SiteAccess

    SiteAccess(site).revoke(name)


@group.command("list")
def list_callers(site: options.SiteFolder = options.DEFAULT_SITE) -> None:
    """List the callers and their rights."""
    from whowhere_tools.operations.site_access import SiteAccess
    from whowhere_tools.output.terminal import say

    access = SiteAccess(site)
    for caller in sorted(access.callers().values(), key=lambda caller: caller.name):
        print(f"{caller.name}\t{' '.join(right.value for right in Right if right in caller.rights)}")
    say(f"The certificate is good until {access.expiry():%Y-%m-%d}.")


@group.command()
def secrets(
    site: options.SiteFolder = options.DEFAULT_SITE,
    cert_manager: Annotated[
        bool, Option("--cert-manager", help="Give the authority, in place of the certificate.")
    ] = False,
) -> None:
    """Print the site as Kubernetes Secrets.

    Example: whowhere access secrets | kubectl apply --server-side -f -
    """
    from whowhere_tools.operations.cluster_site import kubernetes_secrets
    from whowhere_tools.operations.site_access import SiteAccess

    print(json.dumps(kubernetes_secrets(SiteAccess(site), for_cert_manager=cert_manager), indent=2))
