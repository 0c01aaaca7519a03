"""Calls of Ollama's clients that name no model."""


def test_they_go_to_ollama_rather_than_the_default(serve, upstream):
    upstream.answers_look_ups = True
    proxy = serve({"upstreams": {"local": {"url": upstream.url, "api": "ollama"}}, "defaults": {"upstream": "stub"}})
    assert proxy.http.head("/").status_code == 200
    assert proxy.http.get("/api/version").json()["version"]
    assert [call.path for call in upstream.calls] == ["/api/version"]
