"""A Claude Code session, ~/.claude/projects/…/*.jsonl.

Its records form a tree by `parentUuid`. An answer is split into a record for each block, and each result hangs from
its own call, so parallel calls lie partly beside the live branch. A compaction starts the history again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from trimproxy.json_values import Json, as_object, as_objects, as_string, as_text, encode
from trimproxy.refusal import SetupError
from trimproxy.saved.conversation import SavedConversation
from trimproxy.saved.entries import Entry

_SETTINGS = ("max_tokens", "thinking", "output_config", "context_management")
_TYPED_MEANWHILE = "trimproxy:typed"  # `_note_queued_messages` adds this field to a record.


def recognises(value: object) -> bool:
    record = as_object(value)
    return record.get("type") in ("user", "assistant") and "role" in as_object(record.get("message"))


def read(name: str, entries: list[Entry]) -> Iterator[SavedConversation]:
    """Gives a conversation for each stretch of the live branch between compactions."""
    records = [as_object(entry.value) for entry in entries]
    for entry, record in zip(entries, records, strict=True):
        if "uuid" in record and as_object(record.get("message")) and not recognises(record):
            raise SetupError(f'{entry.where} has a message with no role. Its "type" should be user or assistant.')
    _note_queued_messages(records)
    session, requests = _RecordTree(records), _requests(records)
    for branch in session.live_branches():
        for compactions, (stretch, inherited) in enumerate(_stretches(session.with_parallel_calls(branch))):
            messages = _messages_of(stretch)
            if not any(message["role"] == "user" for message in messages):
                continue
            request: Json = {}
            for record in filter(_answer_id, stretch):
                model = as_string(record["message"].get("model"))
                request |= requests.get(as_string(record.get("requestRef")), {}) | ({"model": model} if model else {})
            steps = len(set(filter(None, map(_answer_id, inherited))))
            title = f"After compaction {compactions}" if compactions else ""
            body = encode(request | {"messages": messages})
            yield SavedConversation(name, body, "messages", title, inherited_steps=steps)


class _RecordTree:
    """The tree of records, each known by its place in `_records`."""

    def __init__(self, records: list[Json]) -> None:
        nodes = [record for record in records if "uuid" in record or recognises(record)]
        # Older versions wrote subagents into the session's file. A subagent's own file has nothing else.
        main = [node for node in nodes if not (node.get("isSidechain") or node.get("parent_tool_use_id"))]
        self._records: list[Json] = []
        self._parents: list[int | None] = []
        # Under each answer's id are the places of its own records, and those of its calls' results.
        self._answers: dict[str, list[int]] = defaultdict(list)
        places: dict[str, int] = {}
        for record in main if any(map(recognises, main)) else nodes:
            uuid, place = as_string(record.get("uuid")), len(self._records)
            if uuid in places:  # A resumed session may write its history again.
                continue
            parent = self._parent_of(record, places)
            self._records.append(record)
            self._parents.append(parent)
            if uuid:
                places[uuid] = place
            is_result = any(block.get("type") == "tool_result" for block in _blocks_of(record))
            if answer := _answer_id(self._records[parent] if is_result and parent is not None else record):
                self._answers[answer].append(place)

    def _parent_of(self, record: Json, places: dict[str, int]) -> int | None:
        parent = as_string(record.get("parentUuid") or record.get("logicalParentUuid"))
        if parent in places:
            return places[parent]
        if "parentUuid" in record and not parent and record.get("subtype") != "compact_boundary":
            return None
        # The parent was never written, so the record before stands for it.
        if self._records and _thread(self._records[-1]) == _thread(record):
            return len(self._records) - 1
        return None

    def live_branches(self) -> list[list[int]]:
        """Gives the branch that each session ended on. There are several where files were joined."""
        spoken = ((at, record) for at, record in enumerate(self._records) if recognises(record) or "rendered" in record)
        leaves = {_thread(record): at for at, record in spoken}
        branches: list[list[int]] = []
        seen: set[int] = set()
        for leaf in sorted(leaves.values(), reverse=True):
            if leaf in seen:  # The session was resumed under a new id, and is part of that branch.
                continue
            branch = [leaf]
            while (parent := self._parents[branch[-1]]) is not None:
                branch.append(parent)
            seen.update(branch)
            branches.append(branch[::-1])
        return branches[::-1]

    def with_parallel_calls(self, branch: list[int]) -> list[Json]:
        places = set(branch)
        for answer in {_answer_id(self._records[at]) for at in branch}:
            places.update(self._answers.get(answer, ()))
        return [self._records[at] for at in sorted(places)]


def _thread(record: Json) -> tuple[str, str]:
    return as_string(record.get("sessionId")), as_string(record.get("agentId"))


def _stretches(records: list[Json]) -> Iterator[tuple[list[Json], list[Json]]]:
    """Gives the records between compactions, each with those of them that it kept from the stretch before."""
    stretch: list[Json] = []
    kept: list[Json] = []
    anchor = None
    for record in records:
        if record.get("subtype") == "compact_boundary":
            yield stretch, kept
            segment = as_object(as_object(record.get("compactMetadata")).get("preservedSegment"))
            uuids = [earlier.get("uuid") for earlier in stretch]
            head, tail, anchor = map(segment.get, ("headUuid", "tailUuid", "anchorUuid"))
            kept = stretch[uuids.index(head) : uuids.index(tail) + 1] if head in uuids and tail in uuids else []
            stretch = []
        stretch.append(record)
        if anchor and record.get("uuid") == anchor:
            stretch += kept
    yield stretch, kept


def _requests(records: list[Json]) -> dict[str, Json]:
    """Gives each request's instructions, tools and settings by its id. Older versions do not save them."""
    shapes: dict[str, Json] = {}
    requests = {}
    for record in records:
        shape_hash = as_string(record.get("shapeHash"))
        if record.get("type") == "api-request-shape":
            shape = as_object(record.get("shape"))
            shapes[shape_hash] = {name: shape[name] for name in ("system", "tools") if as_objects(shape.get(name))}
        elif record.get("type") == "api-request":
            settings = {name: value for name, value in as_object(record.get("params")).items() if name in _SETTINGS}
            requests[as_string(record.get("id"))] = shapes.get(shape_hash, {}) | settings
    return requests


@dataclass
class _AnswerAndAfter:
    """An answer, and all that was sent between it and the next."""

    answer_id: str = ""
    answer: list[Json] = field(default_factory=list)
    results: dict[str, Json] = field(default_factory=dict)  # Each stands under the id of its call.
    reminders: list[Json] = field(default_factory=list)
    typed: list[Json] = field(default_factory=list)
    queued: list[Json] = field(default_factory=list)
    system: list[Json] = field(default_factory=list)

    def messages(self) -> list[Json]:
        queued = [block for block in self.queued if block not in self.typed]
        user = [*self.results.values(), *self.reminders, *queued, *self.typed]
        contents = {"assistant": self.answer, "user": user, "system": self.system}
        return [{"role": role, "content": content} for role, content in contents.items() if content]


def _messages_of(records: list[Json]) -> list[Json]:
    groups = [_AnswerAndAfter()]
    for record in records:
        if answer := _answer_id(record):
            if answer != groups[-1].answer_id:
                groups.append(_AnswerAndAfter(answer))
            groups[-1].answer += _blocks_of(record)
        elif record.get("type") == "user":
            for block in _blocks_of(record):
                if block.get("type") == "tool_result":
                    groups[-1].results[as_string(block.get("tool_use_id"))] = block
                else:
                    groups[-1].typed.append(block)
        elif record.get("type") == "attachment":
            _attach(groups[-1], record)
        groups[-1].queued += as_objects(record.get(_TYPED_MEANWHILE))
    return [message for group in groups for message in group.messages()]


def _note_queued_messages(records: list[Json]) -> None:
    """Notes each message that was typed in mid-turn on the record after which the model got it.

    Some versions save these only as operations on a queue, which are no part of the tree. `remove` hands one to the
    model in mid-turn, `dequeue` makes one an ordinary record, and `popAll` gives them back to the user.
    """
    attachments = [as_object(record.get("attachment")) for record in records]
    attached = Counter(as_text(one.get("prompt")) for one in attachments if one.get("type") == "queued_command")
    queues: dict[str, list[object]] = defaultdict(list)
    latest: dict[str, Json] = {}
    for record in records:
        session, operation = as_string(record.get("sessionId")), record.get("operation")
        queue, content = queues[session], record.get("content")
        if record.get("type") != "queue-operation":
            if "message" in record and not record.get("isSidechain"):
                latest[session] = record
        elif operation == "enqueue":
            queue.append(content)
        elif operation == "popAll":
            queue.clear()
        elif queue:
            taken = queue.pop(queue.index(content) if content in queue else 0)
            if operation != "remove" or record.get("reason") == "pulled_back":
                continue
            if attached[as_text(taken)]:  # Newer versions save it in the tree as well.
                attached[as_text(taken)] -= 1
            elif before := latest.get(session):
                before[_TYPED_MEANWHILE] = as_objects(before.get(_TYPED_MEANWHILE)) + _blocks(taken)


def _answer_id(record: Json) -> str:
    """Names the model's answer that this record is part of. Empty for any other record, such as an error's notice."""
    message = as_object(record.get("message"))
    if record.get("type") != "assistant" or not message or message.get("model") == "<synthetic>":
        return ""
    return as_string(message.get("id")) or f"record {id(record)}"


def _blocks_of(record: Json) -> list[Json]:
    return _blocks(as_object(record.get("message")).get("content"))


def _blocks(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else as_objects(content)


def _attach(group: _AnswerAndAfter, record: Json) -> None:
    """Adds what Claude Code put into the prompt by itself, such as CLAUDE.md. Only newer versions save its text."""
    blocks = [block for part in as_objects(record.get("rendered")) for block in _blocks(part.get("content"))]
    attachment = as_object(record.get("attachment"))
    if record.get("renderedRole") == "system":
        group.system += map(_untagged, blocks)
    elif blocks:
        group.reminders += blocks
    elif attachment.get("type") == "queued_command":  # The user typed it while the model was at work.
        group.typed += _blocks(attachment.get("prompt"))


def _untagged(block: Json) -> Json:
    """A reminder needs its tag only in a user message."""
    if text := as_string(block.get("text")):
        return block | {"text": text.removeprefix("<system-reminder>\n").removesuffix("\n</system-reminder>")}
    return block
