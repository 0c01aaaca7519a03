"""The policy of a running server, which follows its file and its clients' key files."""

import dataclasses
import logging
import os
from pathlib import Path

from trimproxy.counting.counters import counter_for
from trimproxy.policy import loading
from trimproxy.policy.keys import admin_key, keys_of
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
    """`policy` is the last good one. `is_stale` says that the file now holds something else, which was rejected.

    Workers keep a copy of the last good file in their shared folder, for a new worker that finds the file broken.
    """

    policy: Policy

    def __init__(self, config: Path | None, overrides: loading.Overrides, shared_folder: str | None = None) -> None:
        self.file, self._overrides = loading.find(config), overrides
        self._copy = Path(shared_folder, "last-good-policy.yaml") if shared_folder else None
        self.is_stale = False
        self._key_notes: list[str] = []
        self._seen = self._tried = self._read()
        try:
            self._adopt(self._seen)
        except SetupError as error:
            if self._copy is None or not self._copy.exists():
                raise
            self._load(loading.read(self._copy))
            self._reject(error)

    def refresh(self) -> None:
        """Adopts any change to the file or to a key file, and blocks meanwhile.

        A change to the policy counts only once it has been read twice, since a file that is half written can be valid.
        """
        data = self._read()
        is_settled, self._seen = data == self._seen, data
        if is_settled and data != self._tried:
            self._tried = data
            try:
                self._adopt(data)
            except SetupError as error:
                self._reject(error)
            else:
                log.info("Reloaded %s.", self.file)
        if any(client.key_file for client in self.policy.clients.values()):
            self._follow_key_files()

    def _follow_key_files(self) -> None:
        keys, notes = keys_of(self.policy.clients)
        changed = [name for name, key in keys.items() if key != self.policy.client_keys[name]]
        if changed:
            self.policy = dataclasses.replace(self.policy, client_keys=keys)
        for name in filter(keys.get, changed):
            log.info("The client %s has a new key.", name)
        for note in notes:
            if note not in self._key_notes:
                log.warning("%s", note)
        self._key_notes = notes

    def _read(self) -> bytes:
        """Returns the file's bytes, or none if it cannot be read."""
        try:
            return loading.read(self.file)
        except SetupError:
            return b""

    def _adopt(self, data: bytes) -> None:
        data = data or loading.read(self.file)  # If the file could not be read, reading it again raises the cause.
        self._load(data)
        self.is_stale = False
        if self._copy is not None:
            _save(data, self._copy)

    def _reject(self, error: SetupError) -> None:
        self.is_stale = True
        log.warning("%s The last good policy stays in force.", error)

    def _load(self, data: bytes) -> None:
        policy = loading.from_bytes(data, self.file, self._overrides)
        load_tokenizers(policy)
        self.admin_key, self.policy = admin_key(policy.settings), policy


def _save(data: bytes, copy: Path) -> None:
    """Replaces the copy whole, since other workers may read or write it at the same time."""
    draft = copy.with_suffix(f".{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(copy)
    except OSError as error:
        log.warning("Cannot write %s: %s. A new worker will need a valid policy file.", copy, error.strerror)
