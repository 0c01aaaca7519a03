"""`trimproxy serve`"""

from typing import Annotated

import typer

from trimproxy.cli.options import Budget, Config, Upstream

SHOWN_MODELS = 12


def serve(
    config: Config = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")] = 4000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes that serve.")] = 1,
    upstream: Upstream = None,
    budget: Budget = None,
    json_logs: Annotated[bool, typer.Option("--json-logs", help="Log a JSON object a line.")] = False,
    grace: Annotated[int, typer.Option(min=0, help="Seconds that streams get to finish at a stop.")] = 120,
) -> None:
    """Run the proxy."""
    import tempfile
    from contextlib import ExitStack, suppress
    from functools import partial

    import uvicorn

    from trimproxy.cli.listening import check_store, is_on_loopback, listen, origin_of, server_settings
    from trimproxy.policy.live import LivePolicy
    from trimproxy.policy.loading import Overrides

    overrides = Overrides(upstream, budget)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="trimproxy-")) if workers > 1 else None
        live = LivePolicy(config, overrides, folder)
        policy = live.policy
        listener = stack.enter_context(listen(host, port))
        check_store(policy.settings.store or "")
        _allow_many_connections()

        from trimproxy.server import logs
        from trimproxy.server.app import App
        from trimproxy.server.services import Options
        from trimproxy.server.workers import Workers

        options = Options(live.file, overrides, policy.settings, is_on_loopback(listener), json_logs, folder)
        settings = server_settings(partial(App, options), workers, grace)
        origin, names = origin_of(listener), list(policy.models)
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
                Workers(settings, [listener]).run()
            else:
                uvicorn.Server(settings).run([listener])


def _allow_many_connections() -> None:
    """Each request takes two files, and the usual soft limit is 1,024."""
    import sys
    from contextlib import suppress

    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
