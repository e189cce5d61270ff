"""A driver for each framework: its recipe from examples/frameworks, and its own scripted model.

Each has `connect(script)`, which gives a function that runs the agent until the script has ended.
Cancelling that function cancels the run in the framework's own way, and leaves the client open.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

RECIPES = Path(__file__).resolve().parents[3] / "examples/frameworks"
sys.path.append(str(RECIPES))


@dataclass
class Script:
    """The model makes one of `calls` in each turn: its id, the tool's name and the arguments."""

    url: str
    key: str
    context: dict
    calls: list
    ask: object = None
    # In place of the recipe's own.
    timeout_secs: float | None = None
    # What the model has read after each call, and what was said aloud.
    told: list = field(default_factory=list)
    said: list = field(default_factory=list)
