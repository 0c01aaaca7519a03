"""The proxy as a server. Start reading at `app`, which sends each request down one of four routes.

`trimming` puts a chat request through the pipeline, `models` answers for the list of models, and `relay` passes any
other request on. `own_routes` has what the proxy serves itself. `services` holds the parts that all of them share.
"""
