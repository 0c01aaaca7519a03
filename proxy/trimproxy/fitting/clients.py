"""What is known of the text that clients put into a conversation, and of their tools. Each row names who needs it."""

import re
from collections.abc import Iterable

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
    r"<(?:returncode|exception)>|The last command <command>|Please always provide EXACTLY ONE action",  # mini-swe-agent
    r"OBSERVATION:|Your command ran successfully and did not produce any output",  # SWE-agent
    r"EXECUTION RESULT of \[",  # OpenHands
    r"<tool_response>",  # Qwen's and Hermes's form of a result, with no tool role
    r"<output>(?s:.*)</output>\s*+\Z",  # any agent, if the text is this element and nothing more
    rf"(?:Observation:|Call id: \S++\n){_WITHOUT_NEW_TASK}",  # smolagents, LlamaIndex's ReAct agent
    rf"Error:\n(?=(?s:.*)\nNow let's retry: ){_WITHOUT_NEW_TASK}",  # smolagents
)
# aider adds one of these to the user's newest message. What follows is the client's.
REMINDER = re.compile(r"\n\n(?:# \*SEARCH/REPLACE block\*|# File editing rules|To suggest changes to a file)")
LONGEST_REMINDER_OPENING = 32
# smolagents writes a call into the assistant's text so. The group is the tool's name and arguments.
WRITTEN_CALL = re.compile(r"Calling tools:\n\[\{'id': '[^']*+', 'type': 'function', 'function': \{'name': (.*)")
# A tool's result is quoted only because of the tool's name, never because of what the result says.
SKILL_TOOLS = frozenset({"skill", "use_skill", "load_skill", "activate_skill"})  # opencode, Cline, ADK, Gemini CLI
USER_TOOLS = frozenset(
    {
        "AskUserQuestion",  # Claude Code
        "ExitPlanMode",  # Claude Code: the plan that the user approved, or their objection
        "request_user_input",  # Codex
        "question",  # opencode
        "ask_followup_question",  # Cline, Roo Code
        "attempt_completion",  # Cline, Roo Code
        "plan_mode_respond",  # Cline
        "ask_user",  # Gemini CLI
        "ask_human",  # OpenManus
        "user_input",  # smolagents
    }
)

_OPENINGS = {"pin": PINS, "skill": SKILLS, "aside": ASIDES}
_opening = re.compile(r"\s{0,8}+(?:%s)" % "|".join(f"(?P<{name}>{'|'.join(rows)})" for name, rows in _OPENINGS.items()))  # noqa: UP031


def purpose_of(text: str) -> str | None:
    """Says whether a user message's text is a "pin", a "skill" or an "aside". With None, it is the user's own."""
    return opening.lastgroup if (opening := _opening.match(text)) else None


def own_texts(texts: Iterable[str]) -> list[str]:
    """Picks those of a user message's texts that the user wrote."""
    return [text for text in texts if purpose_of(text) is None]
