"""Builds Toolgate with profile-guided optimisation, and prints the binary's path.

It builds once with counters, runs calls through every door of that binary on loopback, and
builds again with the counts. Needs what the benchmarks need, and `rustup component add llvm-tools`
(or, on PATH, an llvm-profdata of the LLVM version that `rustc -vV` shows).
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from rig import BenchError, open_rig, program
from training import train

ROOT = Path(__file__).resolve().parents[2]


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
        with open_rig(is_timed=False) as rig:
            train(rig)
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


def _merge(profdata: str, counts: Path, to: Path) -> None:
    _output([profdata, "merge", "--output", str(to), *map(str, counts.glob("*.profraw"))])


def _output(command: list[str], **env: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, env={**os.environ, **env}, text=True)


if __name__ == "__main__":
    main()
