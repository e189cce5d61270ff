"""Measures Toolgate beside nginx and HAProxy, on loopback, and prints Markdown tables.

Needs Linux, two cores, Debian's nginx, haproxy, wrk and openssl, and `cargo build --release`
(or another binary in TOOLGATE_BIN).
"""

import argparse
import signal
import sys

from contenders import CONTENDERS
from report import hardware
from rig import BenchError, open_rig
from scenarios import DEFAULT_SCENARIOS, SCENARIOS


def main() -> None:
    options = parse_options()
    # Unwinding on SIGTERM too leaves no server or stopped wrk behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    starters = [start for name, start in CONTENDERS.items() if name not in options.without]
    try:
        for name in options.scenarios or DEFAULT_SCENARIOS:
            with open_rig() as rig:
                for table in SCENARIOS[name](rig, starters, options.seconds):
                    print(table.markdown(), end="\n\n", flush=True)
    except BenchError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
    print(hardware())


def parse_options() -> argparse.Namespace:
    names = ", ".join(SCENARIOS)
    on_request = ", ".join(name for name in SCENARIOS if name not in DEFAULT_SCENARIOS)
    parser = argparse.ArgumentParser(prog="python3 benches/proxy", description=__doc__)
    parser.add_argument(
        "scenarios",
        nargs="*",
        metavar="SCENARIO",
        help=f"any of: {names} (default: all but {on_request})",
    )
    parser.add_argument(
        "--seconds", type=int, default=18, help="load per scenario, in all (default: %(default)s)"
    )
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=list(CONTENDERS)[1:],
        help="leave a contender out",
    )
    options = parser.parse_args()
    for name in options.scenarios:
        if name not in SCENARIOS:
            parser.error(f"unknown scenario {name!r}; choose from: {names}")
    if not 1 <= options.seconds <= 3600:
        parser.error("--seconds must be from 1 to 3600")
    return options


if __name__ == "__main__":
    main()
