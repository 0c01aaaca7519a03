"""The pipeline inside another program. Its public names are those of the `trimproxy` package.

`trimmer` is the plain call. `transports` is the proxy as an httpx transport: it hands each request to `in_process`,
which sends it through the transport that it wraps.
"""
