"""What is known of the text that clients put into a conversation, and of their tools. Each row names who needs it."""

import re

# A text block of a user message that starts so is pinned.
PINS = (
    r"<system-reminder>\s*(?:Codebase and user instructions|As you answer the user's questions)",  # Claude Code
    r"<system-reminder>\s*Contents of [^\n]{0,500}\.md",  # Claude Code, for a folder's own CLAUDE.md
    r"# AGENTS\.md instructions",  # Codex
    r"<(?:environment_context|user_instructions)>",  # Codex
    r"I have \*added these files to the chat\*",  # aider
    r"Here are some READ ONLY files",  # aider
)
# One that starts so is a skill, which is pinned until the user's next real request.
SKILLS = (
    r"Base directory for this skill",  # Claude Code
    r"<skill>",  # Codex
)
# One that starts so is the client's or a tool's, though it comes as the user's. It is not quoted as the user's words.
ASIDES = (
    r"<system-reminder>",  # Claude Code, opencode
    r"<(?:local-command-\w+|task-notification|turn_aborted|subagent_notification)>",  # Claude Code, Codex
    r"<environment_details>",  # Cline, Roo Code
    r"Here are summaries of some files present in my git repository",  # aider's map of the repository
    r"<(?:returncode|output|tool_response)>",  # mini-swe-agent, and chat templates with no tool role
    r"(?:Call id: \S{1,100}\n)?(?:Observation|OBSERVATION):",  # smolagents, ReAct agents, OpenHands
    r"EXECUTION RESULT of \[",  # OpenHands
)
# A tool's result is quoted only because of the tool's name, never because of what the result says.
SKILL_TOOLS = frozenset({"skill", "use_skill", "load_skill", "activate_skill"})  # opencode, Cline, ADK, Gemini CLI
USER_TOOLS = frozenset(
    {
        "AskUserQuestion",  # Claude Code
        "request_user_input",  # Codex
        "question",  # opencode
        "ask_followup_question",  # Cline, Roo Code
        "attempt_completion",  # Cline, Roo Code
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
