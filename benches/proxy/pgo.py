"""Builds Toolgate with profile-guided optimisation, and prints the binary's path.

It builds once with counters, runs calls of several kinds through that binary on loopback, and
builds again with the counts. Needs what the benchmarks need, and `rustup component add llvm-tools`
(or, on PATH, an llvm-profdata of the LLVM version that `rustc -vV` shows).
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from contenders import Contender, toolgate_contender
from gateway import start_gateway
from load import Load, grpc_load, http_load, run_load
from origin import Origin, start_origin
from rig import BenchError, Rig, open_rig, program
from workload import CONNECTIONS, answer_body, call_body, records_body

ROOT = Path(__file__).resolve().parents[2]
LOAD_SECS = 3


def main() -> None:
    if sys.argv[1:]:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Looked for now, since they are needed only after a long build.
        profdata = _find_profdata()
        for name in ("nginx", "openssl", "wrk"):
            program(name)

        counting = _build("-Cprofile-generate")
        os.environ["TOOLGATE_BIN"] = str(counting)
        profile = counting.with_suffix(".profdata")
        with open_rig() as rig:
            _train(rig)
            _merge(profdata, rig.folder, profile)
        print(_build(f"-Cprofile-use={profile}"))
    except (BenchError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")


def _find_profdata() -> str:
    rustups = Path(_output([program("rustc"), "--print", "target-libdir"])).parent / "bin"
    path = shutil.which("llvm-profdata", path=rustups) or shutil.which("llvm-profdata")
    llvm = _output([program("rustc"), "-vV"]).partition("LLVM version: ")[2].partition(".")[0]
    if path is None or f"version {llvm}." not in _output([path, "merge", "--version"]):
        raise BenchError(f"no llvm-profdata {llvm} found: run `rustup component add llvm-tools`")
    return path


def _build(flag: str) -> Path:
    # With a target named, build scripts go without the flag, and target/release is left alone.
    command = [program("cargo"), "build", "--locked", "--release", "--target", "host-tuple"]
    flags = "\x1f".join([*os.environ.get("RUSTFLAGS", "").split(), flag])
    report = _output(
        [*command, "--message-format", "json-render-diagnostics"], CARGO_ENCODED_RUSTFLAGS=flags
    )
    built = (json.loads(line).get("executable") for line in report.splitlines())
    return Path(next(filter(None, built)))


def _train(rig: Rig) -> None:
    """Code that never runs here is optimised for size."""
    small = answer_body()
    every_way = (http_load, _grpc_calls, _background_calls)
    _call(rig, start_origin(rig, small), *every_way)
    _call(rig, start_origin(rig, small, http2=True), *every_way)
    _call(rig, start_origin(rig, small, "keepalive_timeout 0;"), http_load)
    _call(rig, start_origin(rig, records_body(16_384)), http_load)
    _call(rig, start_origin(rig, records_body(4096), "gzip on; gzip_types *;"), http_load)


def _call(rig: Rig, origin: Origin, *loads: Callable[[Contender], Load]) -> None:
    # So small that it fills, as the default does in a gateway that has run for a while.
    settings = {"limits.replay_max_bytes": 1 << 20}
    gateway = start_gateway(rig, origin, settings, store=secrets.token_hex(4))
    contender = toolgate_contender(gateway, origin)
    for load in loads:
        run_load(rig, load(contender), LOAD_SECS)
    # Only a clean exit writes the counts, into the rig's folder.
    gateway.process.stop()


def _grpc_calls(contender: Contender) -> Load:
    return grpc_load(contender, connections=4, streams_each=CONNECTIONS // 4)


def _background_calls(contender: Contender) -> Load:
    queueing = replace(contender, ok_marks=('"state":"queued"',), ok_status=202)
    return http_load(queueing, 1, call_body(background=True))


def _merge(profdata: str, counts: Path, to: Path) -> None:
    _output([profdata, "merge", "--output", str(to), *map(str, counts.glob("*.profraw"))])


def _output(command: list[str], **env: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, env={**os.environ, **env}, text=True)


if __name__ == "__main__":
    main()
