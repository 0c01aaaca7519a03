"""`trimproxy dashboard`"""

from typing import Annotated
from urllib.parse import quote, urlsplit

import typer

from trimproxy.cli.options import Config, policy_without_keys
from trimproxy.refusal import SetupError


def dashboard(
    url: Annotated[str, typer.Option(help="Where the proxy is served.")] = "http://127.0.0.1:4000",
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open the link in a browser.")] = True,
    config: Config = None,
) -> None:
    """Print and open the link that signs in to the dashboard. It holds the admin key."""
    import webbrowser

    from trimproxy.policy.keys import admin_key

    page = _page(url)
    key = admin_key(policy_without_keys(config).settings)
    # A browser never sends the fragment, so the key reaches no server's log.
    link = f"{page}#key={quote(key, safe='')}"
    print(link, flush=True)
    if browser:
        webbrowser.open(link)


def _page(url: str) -> str:
    """Returns the dashboard's URL, given the proxy's address, a client's base URL or the dashboard's own."""
    mistake = SetupError(f"--url {url!r} is not the proxy's address. Give one like http://127.0.0.1:4000.")
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise mistake
    except ValueError:
        raise mistake from None
    if parts.hostname.isdigit():  # This is a bare port, which a browser would take for an IP address.
        raise mistake
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1').removesuffix('/trim')}/trim/"
