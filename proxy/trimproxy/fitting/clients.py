"""What is known of the text that clients put into a conversation, and of their tools. Each row names who needs it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from trimproxy.content import ToolCall

Outcome = Literal["", "failed", "refused"]

# smolagents joins a new task to the last result of the task before, in one text. That text is then the user's.
_WITHOUT_NEW_TASK = r"(?!(?s:.*)\nNew task:\n)"

# A text block of a user message that starts so is pinned.
PINS = (
    r"<system-reminder>\s*(?:Codebase and user instructions|As you answer the user's questions)",  # Claude Code
    r"<system-reminder>\s*Contents of [^\n]{0,500}\.md",  # Claude Code, for a folder's own CLAUDE.md
    r"<system-reminder>\s*Attribution for git commits",  # Claude Code
    # Claude Code sends these two rows as system messages, if the model takes those in mid-conversation.
    r"<system-reminder>\s*(?:# Environment\n|Today's date is |Available agent types )",
    r"<system-reminder>\s*The following (?:skills are|deferred tools are now) available",
    r"# AGENTS\.md instructions",  # Codex
    r"<environment_context>",  # Codex
    r"<user_instructions>",  # Codex, older
    r"(?:I have|These files have been) \*added these files to the chat\*",  # aider
    r"Here are some READ ONLY files",  # aider
    r"Don't try and edit any existing code without asking me",  # aider, with no file in the chat
    r"I switched to a new code base\.",  # aider, where it takes back the example that opens its prompt
    r"I spoke to you previously about a number of things\.",  # aider's own summary of the chat
)
# One that starts so is a skill, which is pinned until the user's next real request.
SKILLS = (
    r"Base directory for this skill",  # Claude Code
    r"<system-reminder>\s*The following skills were invoked",  # Claude Code, after its compaction
    r"<skill>",  # Codex
)
# One that starts so is the client's or a tool's, though it comes as the user's. It is not quoted as the user's words,
# and it does not take the place of the user's request.
ASIDES = (
    r"<system-reminder>(?!\s*The user sent )",  # Claude Code, opencode; but not what the user typed in mid-turn
    r"<(?:local-command-\w+|bash-stdout|task-notification)>",  # Claude Code
    r"<command-name>.*+\s*+<command-message>.*+\s*+<command-args>[^\s<]*+<",  # Claude Code's /compact, /model opus
    r"\[Request interrupted by user[ \w]*\]\s*\Z",  # Claude Code
    r"<(?:turn_aborted|subagent_notification|user_shell_command)>",  # Codex
    r"<environment_details>",  # Cline, Roo Code
    r"(?:I am working with you on code in a git repository\.\s+)?Here are summaries of some files",  # aider's map
    r"I committed the changes with git hash |I am not sharing any files that you can edit yet",  # aider
    r"\[ERROR\] You did not use a tool",  # Cline, Roo Code
)
# One that starts so is the result of a call that the assistant wrote in its text.
RESULTS = (
    r"<(?:returncode|exception)>|The last command <command>|Please always provide EXACTLY ONE action",  # mini-swe-agent
    r"OBSERVATION:|Your command ran successfully and did not produce any output",  # SWE-agent
    r"EXECUTION RESULT of \[",  # OpenHands
    r"<tool_response>",  # Qwen's and Hermes's form of a result, with no tool role
    r"<output>(?s:.*)</output>\s*+\Z",  # any agent, if the text is this element and nothing more
    rf"(?:Observation:|Call id: \S++\n){_WITHOUT_NEW_TASK}",  # smolagents, LlamaIndex's ReAct agent
    rf"Error:\n(?=(?s:.*)\nNow let's retry: ){_WITHOUT_NEW_TASK}",  # smolagents
)
# In Cline and Roo Code, a result's first block names its tool, and the later blocks are the tool's.
NAMED_RESULT = re.compile(r"\[([a-z_]{1,40})(?: (?:for|to|in) (?s:.{0,4000}?))?\] Result:\s*")
# They put the user's own words in one of these tags, at times after a sentence of their own.
_TYPED_IN_TAGS = re.compile(
    r"(?:(?:The user |\[TASK RESUMPTION\]|\[[a-z_]+(?: for |\] Result:))[^<]*+)?<(task|feedback|answer|user_message)>"
    r"((?s:.*))</\1>"
)
# Chat gateways, such as OpenClaw, open each message with a block of routing data. It may name the sender.
_ENVELOPE = re.compile(r"[^\n]{0,100}:\n```json\n(\{[^`]{0,4000}+)```\s*+(?=\S)")
_ROUTING_FIELD = re.compile(r'"(?:(?:chat|message|sender|thread|conversation|channel)_?id|sender|username)":', re.I)
_SENDER = re.compile(r'"(?:sender|sender_name|name|username)": *"([^"\\]{1,64})"')
# aider adds one of these to the user's newest message. What follows is the client's.
REMINDER = re.compile(r"\n\n(?:# \*SEARCH/REPLACE block\*|# File editing rules|To suggest changes to a file)")
LONGEST_REMINDER_OPENING = 32

# An agent with no tool calling ends its text with its call: as a Python list, or as tags with the tool's name.
_LISTED_CALL = re.compile(
    r"Calling tools:\n\[\{'id': '[^']*+', 'type': 'function', 'function': \{'name': (.*)"
)  # smolagents
COMMAND_END = re.compile(r"(?:```|</[\w:-]{1,40}>)\s{0,8}\Z")  # This holds for agents that are not known, too.
_CLOSING_TAG = re.compile(r"</([a-z_]{1,40})>\s*\Z")
_FUNCTION = re.compile(r"<function=([\w.-]+)>")  # OpenHands
_TAGGED_ARGUMENT = re.compile(r"<(?:parameter=)?(\w{1,40})>\s*([^<]{0,400})")  # Cline, Roo Code, OpenHands

# A tool's result is quoted only because of the tool's name, never because of what the result says.
# Names match whatever their case and separators.
SKILL_TOOLS = (
    "skill",  # opencode, Claude Code
    "skills",  # Cline, Continue
    "use_skill",  # Cline
    "load_skill",  # ADK
    "activate_skill",  # Gemini CLI
    "invoke_skill",  # OpenHands
)
USER_TOOLS = (
    "ask_user_question",  # Claude Code, Qwen Code
    "exit_plan_mode",  # Claude Code: the plan that the user approved
    "request_user_input",  # Codex
    "question",  # opencode
    "ask_question",  # Cline, Continue
    "ask_followup_question",  # Cline, Roo Code
    "attempt_completion",  # Cline, Roo Code
    "plan_mode_respond",  # Cline
    "ask_user",  # Gemini CLI
    "ask_human",  # OpenManus
    "user_input",  # smolagents
)
SERVER_TOOL_PREFIX = "mcp_"  # Claude Code, Codex. Such a server can set a result's error flag itself.

# A result that opens so was refused by the user. A group holds what they typed.
REFUSALS = (
    r"The user doesn't want to (?:proceed with|take) this (?:[^\n]*?the user said:(.*))?",  # Claude Code
    r"(?:Error: )?The user rejected permission to use this (?:[^\n]*?following feedback:(.*))?",  # opencode
    r"Permission (?:for this tool use was|to use .{1,200}? has been) denied",  # Claude Code
    r"The user denied this operation",  # Cline, Roo Code
    r"(?:exec command|patch) rejected by user",  # Codex
    r"The tool call was denied\.",  # Pydantic AI
)
# Where an API has no error flag, a result that opens so has failed.
FAILURES = (
    r"(?i:error|exception|fatal|failed|failure)(?:[:!]| (?:executing|calling|running|while|to|in|invoking)\b)",
    r"[A-Z]\w{0,40}+(?:(?<=Error)|(?<=Exception)):|Traceback \(most recent call last\)",
    r"<(?:tool_use_error|error|exception)>",
    r"(?:(?:Command|Chunk ID|Wall time):[^\n]*\n){0,3}(?i:exit code:?|process exited with code) -?[1-9]",  # Codex
    r"apply_patch verification failed",  # Codex, opencode
    r'\{\s*"(?:error":\s*(?:"[^"]|\{\s*"|true)|(?:ok|success)":\s*false|status":\s*"(?:error|failed)")',
    r"The tool execution failed",  # Cline, Roo Code
    r"<returncode>-?[1-9]|The last command <command>",  # mini-swe-agent
    r"(?:OBSERVATION:|EXECUTION RESULT of \[[^\n]*)\s+ERROR:",  # SWE-agent, OpenHands
    r"Call id: \S+\nError:",  # smolagents
)
# So has one that ends so: in pi, in OpenHands and in older versions of Codex.
_FAILED_AT_END = re.compile(
    r'exit(?:ed with code | code |_code": ?)-?[1-9]\d*(?:\.?\]|,"duration_seconds":[\d.]+\}\})?\s*\Z'
)
_LONGEST_FAILED_END = 64

# A call's line opens with its path. It leaves out bulky arguments, unless there are no others.
PATH_ARGUMENT = re.compile(r"(?:path|file|filename)\Z", re.IGNORECASE)
UNTOLD_ARGUMENTS = frozenset(
    {"old_string", "new_string", "old_str", "new_str", "oldString", "newString", "oldText", "newText", "diff"}
    | {"file_text", "replace_all", "replaceAll", "timeout", "description", "output_mode", "requires_approval"}
)
PATCHED_FILES = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.*)", re.MULTILINE)  # Codex, opencode
TO_DO_TEXTS = "content", "step", "subject", "title", "task", "text", "description"  # An item has one of these fields.
TO_DO_TOOLS = CREATES_TO_DO, UPDATES_TO_DO = "TaskCreate", "TaskUpdate"  # Claude Code
CREATED_TO_DO = re.compile(r"Task #(\d{1,9}) created")

_OPENINGS = {"pin": PINS, "skill": SKILLS, "aside": ASIDES, "result": RESULTS}
_opening = re.compile(r"\s{0,8}+(?:%s)" % "|".join(f"(?P<{name}>{'|'.join(rows)})" for name, rows in _OPENINGS.items()))  # noqa: UP031
_refusal = re.compile("|".join(REFUSALS), re.DOTALL).match
_mishap = re.compile(rf"\s{{0,8}}+(?:(?P<refused>{'|'.join(REFUSALS)})|{'|'.join(FAILURES)})").match
_NO_SEPARATORS = str.maketrans("", "", "_-. ")
_TOOL_PURPOSES = {
    name.translate(_NO_SEPARATORS): purpose
    for purpose, names in (("skill", SKILL_TOOLS), ("asks user", USER_TOOLS))
    for name in names
}


def purposes_of(texts: Sequence[str]) -> list[str | None]:
    """Says whether each text of a user message is a "pin", "skill", "aside" or "result". None is the user's own."""
    if not (texts and (named := NAMED_RESULT.match(texts[0]))):
        return [opening.lastgroup if (opening := _opening.match(text)) else None for text in texts]
    # What a file says must not pass for a pin or for the user's words, so only the tool's name can vouch for those.
    purposes: list[str | None] = ["result"] * len(texts)
    if tool_purpose(named[1]) == "skill":
        purposes[min(1, len(texts) - 1)] = "skill"
    elif tool_purpose(named[1]) == "asks user":
        purposes = [None if _TYPED_IN_TAGS.match(text) else "result" for text in texts]
    return purposes


def own_texts(texts: Sequence[str]) -> list[str]:
    """Picks those of a user message's texts that the user wrote."""
    return [text for text, purpose in zip(texts, purposes_of(texts), strict=True) if purpose is None]


def typed_words(text: str) -> tuple[str, str]:
    """Takes a client's wrapping off the user's own text. Returns the sender that it names, if any, and the words."""
    sender, start = "", 0
    while (envelope := _ENVELOPE.match(text, start)) and _ROUTING_FIELD.search(envelope[1]):
        sender, start = named[1] if (named := _SENDER.search(envelope[1])) else sender, envelope.end()
    if tagged := _TYPED_IN_TAGS.match(text, start):
        return sender, tagged[2].strip()
    return sender, text[start : reminder.start() if (reminder := REMINDER.search(text)) else None].strip()


@lru_cache(maxsize=1024)
def tool_purpose(name: str) -> str | None:
    """Says whether a tool loads a "skill", or "asks user"."""
    return _TOOL_PURPOSES.get(name.lower().translate(_NO_SEPARATORS))


def may_hold_to_dos(call: ToolCall) -> bool:
    return call.name in TO_DO_TOOLS or '"status"' in call.arguments


def written_call(text: str) -> tuple[str, dict[str, str]] | None:
    """Reads the name and the arguments of a call at the end of the assistant's text."""
    if listed := _LISTED_CALL.search(text):
        return listed[1], {}
    if not (closing := _CLOSING_TAG.search(text[-64:])):
        return None
    function = _FUNCTION.search(text)
    start = function.end() if function else text.rfind(f"<{closing[1]}>") + len(closing[1]) + 2
    arguments = dict(reversed(_TAGGED_ARGUMENT.findall(text, start, start + 2000)))
    return (function or closing)[1], dict(reversed(arguments.items()))


def outcome_of(result: str, is_flagged: bool | None = None) -> Outcome:
    """Where the API has an error flag, only that counts. `is_flagged` is None where it has none."""
    if is_flagged is False:
        return ""
    if mishap := _mishap(result):
        return "refused" if mishap["refused"] else "failed"
    ending = result[-_LONGEST_FAILED_END:]
    return "failed" if is_flagged or ("exit" in ending and _FAILED_AT_END.search(ending)) else ""


def written_result(texts: Sequence[str]) -> str:
    """Returns the text of a result that came as a user message, without a first block that names its tool."""
    named = NAMED_RESULT.match(texts[0])
    return texts[0][named.end() :] or "".join(texts[1:2]) if named else texts[0]


def typed_on_refusing(result: str) -> str:
    refusal = _refusal(result)
    typed = refusal[refusal.lastindex] if refusal and refusal.lastindex else ""
    return typed.partition("<system-reminder>")[0].strip()  # Claude Code may add its own notes to any result.
