"""Importing OpenAPI documents, beside FastMCP's `from_openapi`.

OPENAPI_DOCUMENTS names their folder. FastMCP is the one that `.ci/run` installs in target/venv.
"""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from contenders import Starter
from gateway import find_binary
from report import Table
from rig import BenchError, Rig

_ROOT = Path(__file__).resolve().parents[3]
_PYTHON = _ROOT / "target/venv/bin/python"
_PEER = Path(__file__).resolve().parents[1] / "fastmcp_import.py"
_MEASURES = ("tools", "seconds", "peak MiB", "largest schema, KB")


def run(rig: Rig, _starters: Sequence[Starter], _seconds: float) -> Iterator[Table]:
    folder = Path(os.environ.get("OPENAPI_DOCUMENTS", _ROOT.parent / "shared/public/openapi"))
    documents = sorted([*folder.glob("*.json"), *folder.glob("*.yaml")])
    if not documents or not _PYTHON.is_file():
        raise BenchError(f"this needs documents in {folder}, and `.ci/run lint_python` run once")
    rows = []
    for document in documents:
        ours: list[str | Path] = [find_binary(), "import", "openapi", document]
        ours += ["--integration", "api", "--json"]
        pairs = zip(_measure(rig, ours), _measure(rig, [_PYTHON, _PEER, document]), strict=True)
        rows.append([document.stem, *(f"{own} / {peer}" for own, peer in pairs)])
    yield Table(
        "Importing, as a whole process: Toolgate / FastMCP.", ["document", *_MEASURES], rows
    )


def _measure(rig: Rig, command: Sequence[str | Path]) -> list[str]:
    """The command prints `{"tools": [{"parameters"}]}`."""
    output, peak = rig.folder / "tools.json", rig.folder / "peak"
    # A child of this process would report this one's memory as its own peak, if that were larger.
    timed: list[str | Path] = ["/usr/bin/time", "--format=%M", f"--output={peak}", *command]
    with output.open("wb") as stdout:
        start = time.monotonic()
        ended = subprocess.run(timed, stdout=stdout, stderr=subprocess.DEVNULL, check=False)
        seconds = time.monotonic() - start
    if ended.returncode != 0:
        return ["refused", "-", "-", "-"]
    tools = json.loads(output.read_bytes())["tools"]
    schemas = (
        json.dumps(tool["parameters"], separators=(",", ":"), ensure_ascii=False) for tool in tools
    )
    largest = max((len(schema.encode()) for schema in schemas), default=0)
    return [
        str(len(tools)),
        f"{seconds:.2f}",
        f"{int(peak.read_text()) / 1024:,.0f}",
        f"{largest / 1000:.1f}",
    ]
