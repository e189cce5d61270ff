"""An ordinary FastAPI application, which knows nothing of the gateway."""

from typing import Annotated

from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query
from pydantic import BaseModel, ConfigDict

API_KEY = "shop-key"


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    item: str
    quantity: int
    gift: bool = False
    tags: list[str] = []


class Change(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    quantity: int | None = None
    gift: bool | None = None


def require_key(x_api_key: Annotated[str, Header()]) -> None:
    if x_api_key != API_KEY:
        raise HTTPException(401, "wrong key")


def create_app() -> FastAPI:
    app = FastAPI(dependencies=[Depends(require_key)])
    orders: dict[tuple[str, str], Order] = {}

    def find(customer: str, reference: str) -> Order:
        if (customer, reference) not in orders:
            raise HTTPException(404, "no such order")
        return orders[customer, reference]

    @app.get("/customers/{customer}/orders")
    def search(customer: str, tag: Annotated[list[str], Query()], gift: bool) -> list[str]:
        return [
            reference
            for (owner, reference), order in orders.items()
            if owner == customer and order.gift == gift and set(tag) <= set(order.tags)
        ]

    @app.post("/customers/{customer}/orders", status_code=201)
    def place(customer: str, order: Order) -> dict[str, str]:
        reference = f"A-{len(orders) + 1}"
        orders[customer, reference] = order
        return {"reference": reference}

    @app.get("/customers/{customer}/orders/{reference}")
    def read(customer: str, reference: str) -> Order:
        return find(customer, reference)

    @app.put("/customers/{customer}/orders/{reference}")
    def replace(customer: str, reference: str, order: Order) -> Order:
        orders[customer, reference] = order
        return order

    @app.patch("/customers/{customer}/orders/{reference}")
    def change(customer: str, reference: str, change: Change) -> Order:
        order = find(customer, reference).model_copy(update=change.model_dump(exclude_none=True))
        orders[customer, reference] = order
        return order

    @app.delete("/customers/{customer}/orders/{reference}", status_code=204)
    def cancel(customer: str, reference: str, reason: Annotated[str, Query(min_length=1)]) -> None:
        find(customer, reference)
        del orders[customer, reference]

    @app.post("/feedback")
    def feedback(
        text: Annotated[str, Form()],
        channel: Annotated[str, Form()],
        accept_language: Annotated[str, Header()],
    ) -> dict[str, str]:
        return {"text": text, "channel": channel, "language": accept_language}

    @app.post("/reviews")
    def review(
        text: Annotated[str, Form()],
        quantity: Annotated[int, Form()],
        gift: Annotated[bool, Form()],
        tags: Annotated[list[str], Form()],
        content_type: Annotated[str, Header()],
    ) -> dict[str, object]:
        fields = {"text": text, "quantity": quantity, "gift": gift, "tags": tags}
        return {"fields": fields, "sent_as": content_type.partition(";")[0]}

    return app
