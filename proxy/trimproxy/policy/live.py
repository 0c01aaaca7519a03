"""The policy of a running server, which follows its file."""

import logging
from pathlib import Path

from trimproxy.counting.counters import counter_for
from trimproxy.policy import loading
from trimproxy.policy.admin import admin_key
from trimproxy.policy.rules import Policy
from trimproxy.refusal import SetupError

log = logging.getLogger("trimproxy")


def load_tokenizers(policy: Policy) -> None:
    """Raises SetupError for one that cannot be loaded. The built-in ones always can, and wait until they are needed."""
    for name, rules in {"defaults": policy.defaults, **policy.models}.items():
        if not rules.has_built_in_tokenizer:
            try:
                counter_for(name, rules.tokenizer, "chat")
            except SetupError as error:
                raise SetupError(f"{policy.source}: the tokenizer of {name}: {error}") from None


class LivePolicy:
    def __init__(self, config: Path | None, overrides: loading.Overrides) -> None:
        self._file, self._overrides = loading.find(config), overrides
        self._seen = self._tried = loading.read(self._file)
        self._adopt(self._seen)

    def refresh(self) -> None:
        """Blocks. A change counts once it has been read twice, since a file that is half written can be valid."""
        try:
            data = loading.read(self._file)
        except SetupError:
            data = b""
        is_settled, self._seen = data == self._seen, data
        if is_settled and data != self._tried:
            self._tried = data
            try:
                self._adopt(data or loading.read(self._file))
            except SetupError as error:
                log.warning("%s The last good policy stays in force.", error)
            else:
                log.info("Reloaded %s.", self._file)

    def _adopt(self, data: bytes) -> None:
        policy = loading.from_bytes(data, self._file, self._overrides)
        load_tokenizers(policy)
        self.admin_key, self.policy = admin_key(policy.settings), policy
