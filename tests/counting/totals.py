"""A request's count, as the pipeline adds it up."""

import json

from trimproxy.counting.counters import counter_for
from trimproxy.dialects import DIALECTS
from trimproxy.fitting.billing import history_of
from trimproxy.fitting.sizer import Caches, Sizer


def total(body, api="chat", tokenizer=None):
    request = DIALECTS[api].read(json.dumps(body).encode())
    sizer = Sizer(DIALECTS[api], counter_for(request.model, tokenizer, api), (), Caches())
    table = sizer.table_of(request.raw_items(0, len(request)))
    overhead = sizer.overhead(request, instructed=table.is_instructed())
    return overhead.tokens + history_of(table, overhead, DIALECTS[api])[0].tokens


def call(name="look", arguments="{}", id="a"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def step(*calls, content=None, result="ok", **fields):
    results = [{"role": "tool", "tool_call_id": each["id"], "content": result} for each in calls]
    return [{"role": "assistant", "content": content, "tool_calls": list(calls), **fields}, *results]
