"""What Responses allows a trim to do."""

import re

from trimproxy.dialects.names import Names
from trimproxy.dialects.request import Request
from trimproxy.dialects.writing import HeaderList, Writing
from trimproxy.json_values import as_object, kind_of, parse

# Some clients list parallel calls as call, output, call, output, and each call with an id needs the one reasoning
# item. The same shape is a long run of steps with no reasoning, which must stay open to a cut: hence the limit.
_REASONED_CALLS = re.compile("t[Atc]*+(?:R++c++){0,8}")
_FOLLOWING = re.compile("(?<=[Aatc])[Atc]")
_BOUND = str.maketrans("Atc", "aaa")


class ResponsesWriting(Writing):
    names = Names("input", "instructions", "input_text", result="output", output_caps=("max_output_tokens",))

    def bind(self, kinds: str) -> str:
        if "Rc" in kinds:
            kinds = _REASONED_CALLS.sub(lambda step: "A" + step[0][1:].translate(_BOUND), kinds)
        return super().bind(_FOLLOWING.sub("a", kinds))

    def passes_whole(self, request: Request, headers: HeaderList) -> bool:
        if request.field("previous_response_id") or request.field("conversation"):
            return True
        for name, value in headers:
            if name == b"x-codex-turn-metadata" and as_object(parse(value)).get("request_kind") == "compaction":
                return True
        last = len(request) - 1
        triggers = last >= 0 and b"compaction_trigger" in request.raw_item(last)
        return triggers and kind_of(request.item(last)) == "compaction_trigger"

    def may_omit_model(self, request: Request) -> bool:
        return bool(request.field("prompt"))  # a stored prompt names its own

    def must_mention_json(self, request: Request) -> bool:
        return kind_of(as_object(request.field("text")).get("format")) == "json_object"
