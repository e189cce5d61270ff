"""Patterns with lookaround, against JavaScript's own engine."""

import json
import random
import subprocess

import pytest

# As Pydantic 2.12 writes them for a Decimal: unbounded, with max_digits=8, and with 2 places too.
DECIMALS = [
    r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$",
    r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,8}|(?=[\d.]{1,9}0*$)\d*\.\d*0*$)",
    r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,6}|(?=[\d.]{1,9}0*$)\d{0,6}\.\d{0,2}0*$)",
]
NUMBERS = ["12.50", "-0.5", "+007", "123456789", "1234567.125", "", ".", "-", "1e3", "x"]
ATOMS = ["a", "b", "é", "ab", ".", r"\d", "[ab]", "[^a(?=]", r"\(", r"\w"]


@pytest.fixture
def settings():
    return {"limits.api_requests_per_minute": 0}


def grow(choices, depth):
    def part():
        kind = choices.random()
        if kind < 0.15:
            return choices.choice(["^", "$", r"\b", r"\B"])
        if kind < 0.45 and depth:
            return f"{choices.choice(['(?=', '(?!', '(?<=', '(?<!'])}{grow(choices, depth - 1)})"
        atom = f"({grow(choices, depth - 1)})" if kind < 0.6 and depth else choices.choice(ATOMS)
        return atom + choices.choice(["", "", "*", "+", "?", "{2}", "{0,2}", "{2,}", "*?"])

    branches = choices.choice([1, 1, 2])
    return "|".join("".join(part() for _ in range(choices.randint(1, 3))) for _ in range(branches))


def javascript_matches(cases):
    script = """
        const cases = JSON.parse(require("fs").readFileSync(0));
        const test = ([pattern, texts]) => texts.map((text) => RegExp(pattern, "u").test(text));
        console.log(JSON.stringify(cases.map(test)));
    """
    command = ["node", "--input-type=commonjs", "-e", script]
    return json.loads(subprocess.check_output(command, input=json.dumps(cases).encode()))


def test_every_verdict_is_javascripts(gateway):
    choices = random.Random(1)
    cases = [(pattern, NUMBERS) for pattern in DECIMALS]
    for _ in range(150):
        texts = ["".join(choices.choices("aab1é(", k=choices.randint(0, 6))) for _ in range(8)]
        cases.append((f"(?:{grow(choices, 2)})(?!x)", texts))
    expected = javascript_matches(cases)
    verdicts = [verdict for row in expected for verdict in row]
    assert 0.25 < sum(verdicts) / len(verdicts) < 0.75

    for number, ((pattern, texts), row) in enumerate(zip(cases, expected, strict=True)):
        schema = {"type": "object", "properties": {"x": {"pattern": pattern}}}
        tool = {"name": f"t{number}", "description": "Matches.", "kind": "app"}
        tool |= {"parameters": schema, "parameters_dialect": "json_schema"}
        gateway.request("POST", "/v1/tools", tool, expect=201)
        for text, matches in zip(texts, row, strict=True):
            result = gateway.call(tool["name"], arguments={"x": text}, session_id="s1")
            outcome = "app_unavailable" if matches else "invalid_arguments"
            assert result["outcome"] == outcome, (pattern, text, result)
