"""Prints how many people each robot sees, and each new event, until Ctrl-C.

Start the services with `whowhere up`, let a robot stream to them, and run: python examples/watch.py
"""

import argparse
import asyncio
import sys
from contextlib import suppress

import whowhere as ww


async def print_counts(address: str | None) -> None:
    """Print a line whenever the number of people that a robot sees changes."""
    said: dict[str, str] = {}
    async with ww.AsyncGatewayClient(address) as gateway:
        async for result in gateway.watch():
            text = "cannot see" if result.blind else f"sees {len(result.people)}"
            if text != said.get(result.robot):
                said[result.robot] = text
                print(result.robot, text, flush=True)


async def print_events(address: str | None) -> None:
    """Print each event from now on. To go on after a restart, save `event.cursor` and give it as `after`."""
    async with ww.AsyncIdentityClient(address) as identity:
        async for event in identity.events(latest=0):
            sighting = event.sighting
            # An event about the robot itself has no track.
            who = (
                sighting.name or sighting.label or (f"track {sighting.track}" if sighting.track else "itself")
            )
            print(f"{sighting.robot}: {event.kind.name.lower()}, {who}", flush=True)


async def main(gateway_address: str | None, identity_address: str | None) -> None:
    await asyncio.gather(print_counts(gateway_address), print_events(identity_address))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateway", metavar="HOST:PORT")
    parser.add_argument("--identity", metavar="HOST:PORT")
    arguments = parser.parse_args()
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(main(arguments.gateway, arguments.identity))
    except ww.WhowhereError as error:
        sys.exit(str(error))
