"""Schemas as Pydantic and zod write them."""

import json
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field


class Address(BaseModel):
    city: str = Field(min_length=2)


class Card(BaseModel):
    kind: Literal["card"]
    last4: str


class Cash(BaseModel):
    kind: Literal["cash"]


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")
    quantity: int = Field(ge=1, le=10)
    sku: str | None = Field(None, pattern=r"^[A-Z]{3}-\d+$")
    speed: Literal["slow", "fast"] = "slow"
    address: Address | None = None
    payment: Annotated[Card | Cash, Field(discriminator="kind")] | None = None
    point: tuple[float, float] | None = None
    counts: dict[str, int] = {}
    id: UUID | None = None
    at: datetime | None = None
    part: Part | None = None


def zod_schemas(target: str) -> Any:
    script = f"""
        import {{ schemas }} from "./zod_schema.js";
        console.log(JSON.stringify(schemas("{target}")));
    """
    command = ["node", "--input-type=module", "-e", script]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent, timeout=60))
