"""A model's chat template. It is code from a download, so it runs in Jinja's sandbox."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

Turn = Mapping[str, Any]  # a message as templates take it

PROBE = "QzzQ"  # in no template's own text
_TODAY = datetime(2025, 12, 28)  # a count must not depend on the clock
_TRAINING_MARK = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


class Unrenderable(Exception):
    """The template is broken, or refuses these messages."""


class ChatTemplate:
    def __init__(self, source: str, source_with_tools: str, special_tokens: Mapping[str, str]) -> None:
        """Offers templates what the `transformers` library does."""
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals.update(special_tokens, raise_exception=_refuse, strftime_now=_TODAY.strftime)
        try:
            self._plain, self._with_tools = (sandbox.from_string(_unmarked(s)) for s in (source, source_with_tools))
        except (TemplateError, RecursionError) as error:
            raise Unrenderable(error) from error
        self._wants_parts = False
        with suppress(Unrenderable):
            if self._shows_user():
                return
        self._wants_parts = True  # as some vision models' do
        if not self._shows_user():
            raise Unrenderable("it leaves out what the user says")

    def render(self, turns: Sequence[Turn], tools: Sequence[Mapping[str, Any]] = ()) -> str:
        """Writes the prompt, up to where the model's answer starts."""
        template = self._with_tools if tools else self._plain
        if self._wants_parts:
            turns = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        try:
            return template.render(messages=list(turns), tools=list(tools) or None, add_generation_prompt=True)
        except Exception as error:  # a template can raise whatever Python can
            raise Unrenderable(error) from error

    def _shows_user(self) -> bool:
        return PROBE in self.render([{"role": "user", "content": PROBE}])


def _unmarked(source: str) -> str:
    """Disables `{% generation %}` blocks, which only mark what a model is trained on."""
    return _TRAINING_MARK.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true"), source)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Stands in for Jinja's own filter, which escapes for HTML."""
    layout = {name: options[name] for name in ("indent", "separators", "sort_keys") if name in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
