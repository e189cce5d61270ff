"""Tools with `request` drive a FastAPI application through all five methods."""

import socket
import threading

import pytest
import uvicorn

from shop_api import API_KEY, create_app

ORDERS = "/customers/{customer}/orders"
ORDER = ORDERS + "/{reference}"
SOURCES = {"customer": {"variable": "customer"}, "reference": {"argument": "reference"}}
TEXT = {"type": "string"}
PROPERTIES = {
    **dict.fromkeys(["reference", "customer", "item", "reason", "text", "channel", "lang"], TEXT),
    "tag": {"type": "array", "items": TEXT},
    "tags": {"type": "array", "items": TEXT},
    "quantity": {"type": "integer"},
    "gift": {"type": "boolean"},
}
TOOLS = {
    "search": ("GET", ORDERS, {}),
    "place": ("POST", ORDERS, {}),
    "read": ("GET", ORDER, {}),
    "replace": ("PUT", ORDER, {}),
    "change": ("PATCH", ORDER, {}),
    "cancel": ("DELETE", ORDER, {}),
    "feedback": (
        "POST",
        "/feedback",
        {
            "encoding": "form",
            "body": {"channel": {"constant": "voice"}},
            "headers": {"Accept-Language": {"argument": "lang"}},
        },
    ),
    "review": ("POST", "/reviews", {"encoding": "multipart"}),
}
AWKWARD = 'kůň 🐎 a+b&c=d?e#f%20"'


@pytest.fixture
def shop_url(pem):
    config = uvicorn.Config(create_app(), ssl_certfile=pem, log_level="warning", ws="none")
    server = uvicorn.Server(config)
    # The socket already listens, so a call made before uvicorn is up waits for it.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture
def call(shop_url, gateway):
    """Calls a tool for a customer, and gives the shop's status and answer."""
    for name, (method, path, more) in TOOLS.items():
        placed = {key: source for key, source in SOURCES.items() if f"{{{key}}}" in path}
        gateway.create_webhook(
            name,
            shop_url + path,
            parameters={"type": "object", "properties": PROPERTIES},
            headers={"X-Api-Key": API_KEY},
            request={"method": method, "path": placed, **more},
        )

    def call(tool, on_behalf_of="+15555550123", **arguments):
        response = gateway.call(tool, arguments=arguments, variables={"customer": on_behalf_of})
        assert response["outcome"] in ("ok", "http_error"), response
        return response["status"], response["result"]

    return call


def test_an_order_goes_through_all_five_methods(call):
    tea = {"item": "tea", "quantity": 2, "gift": True, "tags": ["green", AWKWARD]}
    mug = {"item": "mug", "quantity": 1, "gift": False, "tags": []}

    assert call("place", **tea) == (201, {"reference": "A-1"})
    assert call("read", reference="A-1") == (200, tea)
    assert call("search", tag=["green", AWKWARD], gift=True) == (200, ["A-1"])
    assert call("search", tag=["black", "green"], gift=True) == (200, [])
    assert call("change", reference="A-1", quantity=5) == (200, tea | {"quantity": 5})
    assert call("replace", reference="A-1", item="mug", quantity=1) == (200, mug)
    assert call("cancel", reference="A-1", reason="late") == (204, None)
    assert call("read", reference="A-1") == (404, {"detail": "no such order"})


def test_a_path_value_arrives_as_it_was_given(call):
    call("replace", reference=AWKWARD, item="tea", quantity=1, tags=["green"])

    assert call("search", tag=["green"], gift=False) == (200, [AWKWARD])


def test_the_model_cannot_choose_the_customer(call):
    call("place", on_behalf_of="first", item="tea", quantity=1)

    assert call("read", on_behalf_of="first", reference="A-1")[0] == 200
    assert call("read", on_behalf_of="second", reference="A-1", customer="first")[0] == 404


def test_a_form_carries_its_constant_and_a_header(call):
    answer = call("feedback", text=AWKWARD + "\nthanks", channel="web", lang="cs")

    assert answer == (200, {"text": AWKWARD + "\nthanks", "channel": "voice", "language": "cs"})


def test_a_multipart_form_arrives_as_it_was_given(call):
    like_a_part = '\r\n--x\r\nContent-Disposition: form-data; name="tags"\r\n\r\nred\r\n--x--\r\n'
    fields = {"text": AWKWARD + like_a_part, "quantity": 2, "gift": True, "tags": ["a\nb", AWKWARD]}

    assert call("review", **fields) == (200, {"fields": fields, "sent_as": "multipart/form-data"})


def test_the_model_hears_the_applications_own_validation(call):
    status, answer = call("place", item="tea")

    assert status == 422
    assert answer["detail"][0]["loc"] == ["body", "quantity"]
