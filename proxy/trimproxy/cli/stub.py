"""`trimproxy stub`"""

from pathlib import Path
from typing import Annotated

import typer


def stub(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")] = 4001,
    window: Annotated[
        int | None, typer.Option(min=1, show_default="128000", help="The context window, in tokens.")
    ] = None,
    script: Annotated[Path | None, typer.Option(help="A YAML or JSON list of replies, one for each turn.")] = None,
    delay: Annotated[float, typer.Option(min=0, max=3600, help="Seconds between the events of a stream.")] = 0,
) -> None:
    """Serve a stand-in for a model provider, which needs no key and no network."""
    import uvicorn

    from trimproxy.cli.listening import listen, origin_of
    from trimproxy.server.http11 import Http11
    from trimproxy.server.stub import StubApp
    from trimproxy.stub import DEFAULT_WINDOW, Stub, load_script

    app = StubApp(Stub(window or DEFAULT_WINDOW, load_script(script) if script else ()), delay)
    with listen(host, port) as listener:
        typer.echo(f"The stub is at {origin_of(listener)}/v1")
        config = uvicorn.Config(
            app, http=Http11, lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])
