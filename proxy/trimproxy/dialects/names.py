"""What an API calls the parts of a request."""

from typing import NamedTuple


class Names(NamedTuple):
    items: str = "messages"  # the field that lists the history
    instructions: str = ""  # the field that holds the instructions, unless they are items too
    text_type: str = "text"  # the type of a content part that holds text
    result: str = "content"  # the field of an item or a block that holds a tool's result
    output_caps: tuple[str, ...] = ("max_tokens",)  # the fields that limit the answer; the first that is set counts
    error_flag: str = ""  # the field of a result's block that says that its call failed, if the API has one
    mark: str = ""  # the field of a content part that holds a cache mark, if the API has one
