"""A's loads, by their names in the table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from scenarios.neighbours import cpu, libraries, memory, remote, rules, schemas, store
from scenarios.neighbours.neighbour import Neighbour


@dataclass(frozen=True)
class Row:
    load: Callable[[Neighbour], None]
    settings: Mapping[str, object] = field(default_factory=dict)
    # What A saved is loaded again at every start, so it can keep the gateway down for good.
    then_restart: bool = False


ROWS = {
    "case-folding": Row(schemas.case_folding, then_restart=True),
    "all-of": Row(cpu.all_of),
    "deflate": Row(cpu.empty_deflate_blocks),
    "gzip": Row(cpu.empty_gzip_members),
    "placeholders": Row(cpu.placeholders),
    "mapped-names": Row(cpu.mapped_names),
    "dependent-required": Row(cpu.dependent_required),
    "one-of": Row(cpu.one_of),
    "slow-pattern": Row(cpu.slow_pattern),
    "cancels": Row(store.cancels, {"limits.calls_per_second": 100}),
    "hung-jobs": Row(store.hung_jobs),
    "large-patterns": Row(schemas.large_patterns, then_restart=True),
    "sockets": Row(memory.unfinished_messages),
    "idle-sockets": Row(memory.finished_messages),
    "unread-lists": Row(memory.unread_lists),
    "agents": Row(store.agents, {"limits.api_requests_per_minute": 0}),
    "small-values": Row(cpu.small_values),
    "mcp-lists": Row(memory.mcp_lists),
    "control-bodies": Row(memory.control_bodies),
    "large-jobs": Row(store.large_jobs),
    "libraries": Row(libraries.usual_tools),
    "large-libraries": Row(libraries.largest_tools),
    "library-agents": Row(libraries.most_agents),
    "imports": Row(libraries.imports),
    "pages": Row(remote.pages),
    "event-streams": Row(remote.event_streams),
    "rules": Row(rules.costly_calls),
    "rule-saves": Row(rules.costly_saves, then_restart=True),
    "rate-limits": Row(rules.counted_calls),
}
