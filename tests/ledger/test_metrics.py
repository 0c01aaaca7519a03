from prometheus_client.parser import text_string_to_metric_families

from tests.ledger.records import record, route
from trimproxy.content import Usage
from trimproxy.ledger.metrics import Metrics


def value(metrics, name, **labels):
    samples = [s for family in text_string_to_metric_families(metrics.render().decode()) for s in family.samples]
    return sum(s.value for s in samples if s.name == f"trimproxy_{name}" and labels.items() <= s.labels.items())


def test_a_request_is_counted_in_every_way():
    metrics = Metrics(None)
    metrics.observe(
        record("a", 900, 400, dropped=6, budget=300, summary="fresh", seconds=0.2, usage=Usage(410, 7, 128))
    )
    metrics.observe(record("b", 50, summariser=True, estimated=True))
    metrics.observe(record("c", 80, 30, shadow=True, status=502, seconds=999))
    metrics.refused("messages", 413)
    assert value(metrics, "requests_total") == 2
    assert value(metrics, "requests_total", api="chat", model="m*", status="502") == 1
    assert value(metrics, "refused_requests_total", api="messages", status="413") == 1
    assert value(metrics, "prompt_tokens_total", mode="live", stage="before") == 900
    assert value(metrics, "prompt_tokens_total", mode="shadow", stage="after") == 30
    assert value(metrics, "usage_tokens_total", kind="input") == 460
    assert value(metrics, "usage_tokens_total", kind="cache_read") == 128
    assert value(metrics, "dropped_messages_total") == 6
    for name in ("summariser_calls", "over_budget_requests", "estimated_calls", "summaries"):
        assert value(metrics, f"{name}_total") == 1
    assert [value(metrics, "request_seconds_bucket", le=le) for le in ("0.1", "0.25", "300.0", "+Inf")] == [0, 1, 1, 2]
    assert value(metrics, "request_seconds_sum") == 999.2


def test_labels_come_from_the_policy_and_not_from_callers():
    metrics = Metrics(None)
    for n in range(50):
        metrics.observe(record(route=route(f"made-up-{n}", entry='a"b\\*'), user=f"made-up-{n}"))
    assert b"made-up" not in metrics.render()
    assert value(metrics, "requests_total", model='a"b\\*') == 50


def test_workers_add_up_and_no_scrape_shows_less_than_the_last(tmp_path):
    first, second = Metrics(str(tmp_path)), Metrics(str(tmp_path))
    first.observe(record())
    assert value(first, "requests_total") == value(second, "requests_total") == 1
    second.observe(record())
    second.flush()
    assert value(Metrics(str(tmp_path)), "requests_total") == 2


def test_a_folder_that_is_gone_is_logged_once(tmp_path, caplog):
    metrics = Metrics(str(tmp_path / "gone"))
    metrics.observe(record())
    metrics.flush()
    assert value(metrics, "requests_total") == 1
    assert len(caplog.records) == 1
