"""What one row showed: its cells in the table, and the reasons why it fails, if any."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rig import Process
from scenarios.neighbours.healthy import HEALTH, Sample

SLOWEST_MS = 1000
COLUMNS = (
    *("A got", "B's calls", "B's failed calls", "B's slowest ms", "slowest `/healthz` ms"),
    "peak resident MiB",
)


@dataclass
class Verdict:
    a_got: Counter[str]
    samples: list[Sample] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    peak_kib: int = 0
    died: bool = False

    def examine(self, gateway: Process) -> None:
        peak = gateway.peak_resident_kib()
        if peak is None:
            # The log proper is JSON, so any other line is the runtime's last word.
            lines = [line for line in gateway.log.read_text().splitlines() if line[:1] != "{"]
            self.note_death(" ".join(["the gateway died.", *lines[-3:]]))
        else:
            self.peak_kib = max(self.peak_kib, peak)

    def note_death(self, how: str) -> None:
        self.died = True
        self.problems.append(how.strip())

    def cells(self) -> list[str]:
        calls, polls = self._calls_and_polls()
        tally = (f"{label} \N{MULTIPLICATION SIGN} {n:,}" for label, n in self.a_got.most_common())
        return [
            ", ".join(tally) or "nothing",
            f"{len(calls):,}",
            f"{len(_failed(calls)):,}",
            f"{_slowest(calls).ms:,.0f}",
            "no answer" if _failed(polls) else f"{_slowest(polls).ms:,.0f}",
            "died" if self.died else f"{self.peak_kib / 1024:,.0f}",
        ]

    def faults(self) -> Iterator[str]:
        calls, polls = self._calls_and_polls()
        yield from self.problems
        if not self.a_got:
            yield "A sent no load"
        if failed := _failed(calls):
            yield f"{len(failed)} of B's calls failed; first {failed[0].kind}: {failed[0].error}"
        if (slowest := _slowest(calls)).ms > SLOWEST_MS:
            yield f"B's {slowest.kind} took {slowest.ms:,.0f} ms"
        if failed := _failed(polls):
            yield f"{HEALTH} did not answer: {failed[0].error}"

    def _calls_and_polls(self) -> tuple[list[Sample], list[Sample]]:
        calls = [sample for sample in self.samples if sample.kind != HEALTH]
        return calls, [sample for sample in self.samples if sample.kind == HEALTH]


def _failed(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.error]


def _slowest(samples: list[Sample]) -> Sample:
    return max(samples, key=lambda sample: sample.ms)
