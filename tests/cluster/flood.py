"""python flood.py ADDRESS CREDENTIALS VICTIM: a robot that floods its victim's gateway with scans.

Each line of standard input gives it seconds and a rate. It answers with how it fared.
"""

import json
import sys
import time
from collections import Counter
from contextlib import suppress

import grpc

from support.helpers import legs_scan
from whowhere import Mode
from whowhere.credentials import Credentials
from whowhere.gateway import opening, routing
from whowhere.readings import to_request
from whowhere.transport import open_channel
from whowhere.v1.gateway_pb2_grpc import GatewayStub


def flood(stub, name, victim, seconds, hertz):
    end, fared, request = time.monotonic() + seconds, Counter(), to_request(legs_scan(0, [(2, 0), (0, 3)]))

    def requests():
        yield opening(name, Mode.LIVE)
        while time.monotonic() < end:
            time.sleep(-time.monotonic() % (1 / hertz))
            request.scan.stamp_ns = time.monotonic_ns()
            fared["sent"] += 1
            yield request

    while time.monotonic() < end:
        call = stub.Stream(requests(), metadata=routing(victim))
        with suppress(grpc.RpcError):
            list(call)
        fared[call.code().name] += 1
    return fared


if __name__ == "__main__":
    address, credentials, victim = sys.argv[1:]
    with open_channel(address, credentials) as channel:
        for line in sys.stdin:
            fared = flood(GatewayStub(channel), Credentials.find(credentials).name, victim, *json.loads(line))
            print(json.dumps(fared), flush=True)
