"""`trimproxy serve` and `trimproxy stub`: the two commands that listen on a port."""

from pathlib import Path
from typing import Annotated

import typer

from trimproxy.cli.options import Budget, Config, Upstream

SHOWN_MODELS = 12
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")]


def serve(
    config: Config = None,
    host: Host = "127.0.0.1",
    port: Port = 4000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="How many processes serve requests.")] = 1,
    upstream: Upstream = None,
    budget: Budget = None,
    json_logs: Annotated[
        bool, typer.Option("--json-logs", help="Write each line of the log as a JSON object.")
    ] = False,
    grace: Annotated[
        int, typer.Option(min=0, help="How many seconds open streams get to finish when the proxy is stopped.")
    ] = 120,
) -> None:
    """Run the proxy."""
    import tempfile
    from contextlib import ExitStack, suppress
    from functools import partial

    import uvicorn

    from trimproxy.policy.live import LivePolicy
    from trimproxy.policy.loading import Overrides
    from trimproxy.server import logs, serving
    from trimproxy.server.app import App
    from trimproxy.server.services import Options

    overrides = Overrides(upstream, budget)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="trimproxy-")) if workers > 1 else None
        live = LivePolicy(config, overrides, folder)
        policy = live.policy
        listener = stack.enter_context(serving.listen(host, port))
        serving.check_store(policy.settings.store or "")
        serving.allow_many_connections()
        options = Options(live.file, overrides, policy.settings, serving.is_on_loopback(listener), json_logs, folder)
        settings = serving.server_settings(partial(App, options), workers, grace)
        origin, names = serving.origin_of(listener), list(policy.models)
        models = [
            *names[:SHOWN_MODELS],
            *["…"] * (len(names) > SHOWN_MODELS),
            *["any other"] * bool(policy.defaults.upstream),
        ]
        typer.echo(
            f"trimproxy is ready.\n  Base URL   {origin}/v1\n  Policy     {policy.source}\n"
            f"  Models     {', '.join(models)}\n  Dashboard  trimproxy dashboard --url {origin}"
        )
        with suppress(KeyboardInterrupt):
            if workers > 1:
                logs.set_up(as_json=json_logs)
                serving.Workers(settings, [listener]).run()
            else:
                uvicorn.Server(settings).run([listener])


def stub(
    host: Host = "127.0.0.1",
    port: Port = 4001,
    window: Annotated[
        int | None, typer.Option(min=1, show_default="128000", help="The context window, in tokens.")
    ] = None,
    script: Annotated[Path | None, typer.Option(help="A YAML or JSON list of replies, one for each turn.")] = None,
    delay: Annotated[float, typer.Option(min=0, max=3600, help="Seconds between the events of a stream.")] = 0,
) -> None:
    """Serve a stand-in for a model provider, which needs no key and no network."""
    import uvicorn

    from trimproxy.server.http11 import Http11
    from trimproxy.server.serving import listen, origin_of
    from trimproxy.server.stub import StubApp
    from trimproxy.stub import DEFAULT_WINDOW, Stub, load_script

    app = StubApp(Stub(window or DEFAULT_WINDOW, load_script(script) if script else ()), delay)
    with listen(host, port) as listener:
        typer.echo(f"The stub is at {origin_of(listener)}/v1")
        config = uvicorn.Config(
            app, http=Http11, lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])
