"""Runs oidc_provider.js, and goes through its pages as a person's browser would."""

import json
import re
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import trustme

from harness.servers import run_node_script

# The platform's own page. The person is sent back to it, but nothing ever fetches it.
REDIRECT_URI = "https://platform.test/connected"

_SCRIPT = Path(__file__).resolve().parents[1] / "oidc_provider.js"
_PATIENCE_SECS = 30


@dataclass(frozen=True)
class Provider:
    url: str
    tls: ssl.SSLContext

    def sign_in(self, authorize_url: str, login: str) -> dict[str, str]:
        """Logs in and consents in a new browser, and gives the query of the way back."""
        forms = [{"prompt": "login", "login": login, "password": "any"}, {"prompt": "consent"}]
        with self._browser() as browser:
            page = browser.get(authorize_url)
            while not page.headers.get("Location", "").startswith(f"{REDIRECT_URI}?"):
                if page.next_request:
                    assert page.next_request.url.host == "127.0.0.1", page.next_request.url
                    page = browser.send(page.next_request)
                else:
                    action = re.search(r'<form [^>]*action="([^"]+)"', page.text)
                    assert action, f"the provider showed no form: {page.text}"
                    page = browser.post(action[1], data=forms.pop(0))
        back = dict(httpx.URL(page.headers["Location"]).params)
        assert not forms, f"the provider skipped a page, and sent back {back}"
        return back

    def post_form(self, path: str, **fields: str) -> httpx.Response:
        with self._browser() as browser:
            return browser.post(path, data=fields)

    def token_requests(self) -> Any:
        """Each has the fields of its answer, its `grant_type`, and whether it used `basic`."""
        return self._control("tokenRequests")

    def set_lifetime(self, secs: int) -> None:
        """It holds for the access tokens that are issued from now on."""
        self._control("setLifetime", secs)

    def drop_access_token(self, token: str) -> None:
        """Ends it early, and leaves its refresh token good."""
        self._control("dropAccessToken", token)

    @contextmanager
    def holding_token_requests(self) -> Iterator[None]:
        self._control("hold")
        try:
            yield
        finally:
            self._control("release")

    def _control(self, name: str, *arguments: object) -> Any:
        with self._browser() as browser:
            answer = browser.post(f"/test/{name}", json=arguments)
        return answer.raise_for_status().json().get("result")

    def _browser(self) -> httpx.Client:
        # A developer's proxy settings must not take these requests off loopback.
        return httpx.Client(
            base_url=self.url, verify=self.tls, timeout=_PATIENCE_SECS, trust_env=False
        )


@contextmanager
def run_provider(
    ca: trustme.CA, pem: Path, clients: Sequence[Mapping[str, object]]
) -> Iterator[Provider]:
    """`clients` have the metadata of RFC 7591."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    ca.configure_trust(tls)
    with run_node_script(_SCRIPT, pem, json.dumps(clients)) as url:
        yield Provider(url, tls)
