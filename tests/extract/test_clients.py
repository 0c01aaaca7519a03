"""What a cut makes of the text that known clients send as the user's."""

import pytest

from tests.fitting import fit
from tests.harness import assistant, system, user
from trimproxy.fitting.clients import purposes_of

TASK = "Move the invoices to the new service. " + "Check each total against the ledger. " * 40 + "Keep the old ids."
RETRY = "\nNow let's retry: take care not to repeat previous errors!"


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def command(name, arguments=""):
    tags = {"name": f"/{name}", "message": name, "args": arguments}
    return "\n    ".join(f"<command-{tag}>{text}</command-{tag}>" for tag, text in tags.items())


def work(rounds=30):
    """Steps of an agent that gets its results as user messages."""
    result = user("Observation:\n" + "abc " * 300)
    return [message for number in range(rounds) for message in (assistant(f"Step {number}."), result)]


def sent_after(*messages):
    """Puts these in the second task of a long run, so that they are not kept as the first message."""
    history = [system("Be brief."), user("Say hello."), *work(), assistant("Hello."), *messages, *work()]
    fitted = fit(history, budget=4000)
    assert fitted.result.dropped
    return fitted.text


@pytest.mark.parametrize(
    "text",
    [
        reminder("Codebase and user instructions are shown below.\nIndent with tabs."),
        reminder("Contents of /app/logs/CLAUDE.md:\n\nThe logs are read-only."),
        reminder("Attribution for git commits and pull requests: none."),
        reminder("# Environment\nPrimary working directory: /app"),
        reminder("The following skills are available for use with the Skill tool:\n- tidy"),
        reminder("The following deferred tools are now available via ToolSearch.\nWebFetch"),
        "# AGENTS.md instructions for /app\nIndent with tabs.",
        "I have *added these files to the chat* so you see all of their contents.\nwind.py",
        "These files have been *added these files to the chat* so we can see them.\nwind.py",
        "I spoke to you previously about a number of things.\nWe chose tabs.",
    ],
)
def test_standing_context_outlasts_its_task(text):
    assert text in sent_after(user(text), user(TASK), *work(), assistant("Done."), user(TASK.upper()))


@pytest.mark.parametrize(
    "text",
    [
        "Base directory for this skill: /app/tidy\nSort the lines.",
        reminder("The following skills were invoked EARLIER in this session.\nSort the lines."),
        "<skill>\nSort the lines.\n</skill>",
    ],
)
def test_a_skill_lasts_as_long_as_its_task(text):
    assert text in sent_after(user(TASK), user(text))
    assert "Sort the lines" not in sent_after(user(TASK), user(text), *work(), assistant("Done."), user(TASK.upper()))


@pytest.mark.parametrize(
    "text",
    [
        command("compact"),
        command("model", "opus"),
        "<bash-stdout>total 48, and then a long list of the files here</bash-stdout>",
        "<user_shell_command>\n<command>ls</command>\n<result>wind.py calm.py</result>",
        "I committed the changes with git hash 1a2b3c4 & commit msg: Move the invoices",
        "I am not sharing any files that you can edit yet.",
        "I am working with you on code in a git repository.\nHere are summaries of some files present in my git repo.",
        "Please always provide EXACTLY ONE action in triple backticks, found 2 actions.",
        "The last command <command>pytest</command> timed out and has been killed.",
        "Your command ran successfully and did not produce any output.",
        f"Call id: call_1\nError:\nNo such file.{RETRY}",
        f"Error:\nThe code could not be parsed.{RETRY}",
    ],
)
def test_what_a_client_says_does_not_replace_the_request(text):
    sent = sent_after(user(TASK), *work(), assistant("Half done."), user(text))
    assert TASK in sent and text[:40] not in sent


@pytest.mark.parametrize(
    "result", ["Observation:\nHello.", f"Call id: call_1\nError:\nOops.{RETRY}", f"Error:\n{RETRY}"]
)
def test_a_task_that_smolagents_joins_to_a_result_is_kept(result):
    assert TASK in sent_after(user(f"{result}\nNew task:\n{TASK}"))


@pytest.mark.parametrize(
    "text",
    [
        "Error:\nKeyError: 'total'\nWhy does this happen?",
        "<output> is the tag that I want you to use.",
        "[Request interrupted by user] appears in my log. Why?",
        command("goal", "make the tests pass"),
        reminder("The user sent a new message while you were working:\nNever delete anything."),
    ],
)
def test_the_users_own_words_are_not_taken_for_a_clients(text):
    assert purposes_of([text]) == [None]


@pytest.mark.parametrize(
    "reminder", ["# *SEARCH/REPLACE block* Rules:\n", "To suggest changes to a file you MUST return the entire content"]
)
def test_a_few_words_stay_few_when_aider_adds_its_reminder(reminder):
    chat = [message for n in range(30) for message in (user("Go on."), assistant(f"Part {n}. " + "abc " * 300))]
    asides = [message for n in range(30) for message in (user(f"Question {n}: " + "why " * 40), assistant("Thus."))]
    last = user(f"Go on.\n\n{reminder}" + " Use this format." * 30)
    history = [system("Be brief."), *asides, user(TASK), assistant("Shall I?")]
    assert [
        end for end in range(0, len(chat), 2) if TASK not in fit([*history, *chat[:end], last], budget=4000).text
    ] == []


def test_the_trail_shows_the_calls_that_smolagents_writes_as_text():
    def step(n):
        call = {
            "id": f"call_{n:024}",
            "type": "function",
            "function": {"name": "read", "arguments": {"file": f"f{n}.txt"}},
        }
        return assistant(f"Calling tools:\n{[call]}"), user("Observation:\n" + "abc " * 300)

    sent = fit([user(TASK), *(message for n in range(40) for message in step(n))], budget=6000).text
    assert sum(f"f{n}.txt" in sent for n in range(40)) >= 36 and sent.count("Calling tools") < 20
