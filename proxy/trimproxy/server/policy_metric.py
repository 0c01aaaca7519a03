"""The metric that shows a rejected edit of the policy.

It is a state and not a count. Every worker follows the same file, so whichever one is scraped gives the same answer.
"""

from prometheus_client import CollectorRegistry, Gauge, generate_latest


def render(is_stale: bool) -> bytes:
    """In Prometheus's text format."""
    registry = CollectorRegistry()
    meaning = "1 while the policy file is rejected, and the last good policy stays in force."
    Gauge("trimproxy_policy_stale", meaning, registry=registry).set(is_stale)
    return generate_latest(registry)
