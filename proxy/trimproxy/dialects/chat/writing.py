"""What Chat Completions allows a trim to do."""

from trimproxy.dialects.names import Names
from trimproxy.dialects.request import Request
from trimproxy.dialects.writing import Writing
from trimproxy.json_values import kind_of


class ChatWriting(Writing):
    names = Names(output_caps=("max_completion_tokens", "max_tokens"))

    def must_mention_json(self, request: Request) -> bool:
        return kind_of(request.field("response_format")) == "json_object"
