"""The traffic that the stores of past releases hold. Changing a request here means writing those stores again."""

from tests.harness import assistant, system, user

PRICE = {"input": 10, "output": 40, "cache_read": 1}
POLICY = {
    "ledger_days": 1_000_000,  # so that nothing expires, whatever the date
    "defaults": {"upstream": "stub", "tokenizer": "chars4", "budget": "none", "price": PRICE},
    "models": {
        "summing": {"max_turns": 12, "keep_turns": 6, "summary": {"prefetch": False}, "facts": True},
        "shadowed": {"max_turns": 2, "keep_turns": 1, "shadow": True},
        "miscounted": {"tokenizer": "o200k_base"},
        "unpriced": {"price": None},
        "stepped": {"budget": 600, "step": 0.5},
        "stepped-summing": {"budget": 600, "step": 0.5, "summary": {"prefetch": False, "max_tokens": 100}},
    },
}
KEY = {"authorization": "Bearer the-gardeners-key"}
FACTS = {"town": "पोखरा", "soil": "clay"}
# Version 0.1 stored the joiner and the full-width space of these names as escape codes.
JOINED_NAME, SPACED_NAME = "गर्\u200dयो", "山田\u3000花子"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
PICTURE = f"data:image/png;base64,{PIXEL}"
QUESTION, ARGUMENTS, RESULT = "What is this seedling?", '{"bed":1}', "Bed 1 was sown with leeks."


def garden_chat(turns):
    messages = []
    for bed in range(turns):
        messages += [user(f"What should follow the beans in bed {bed}?"), assistant(f"Sow kale in bed {bed}.")]
    return messages[:-1]


# A request for each API that is long enough for a summary. What is dropped has a picture, reasoning and a tool call.
SUMMARISED = {
    "/v1/chat/completions": {
        "messages": [
            system("You help with an allotment."),
            {
                **user([{"type": "text", "text": QUESTION}, {"type": "image_url", "image_url": {"url": PICTURE}}]),
                "name": "asha",
            },
            {
                "role": "assistant",
                "reasoning_content": "The diary will say.",
                "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "diary", "arguments": ARGUMENTS}}],
            },
            {"role": "tool", "tool_call_id": "c1", "content": RESULT},
            assistant("A leek."),
            *garden_chat(13),
        ]
    },
    "/v1/messages": {
        "max_tokens": 50,
        "system": "You help with an allotment.",
        "messages": [
            user(
                [
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
                    {"type": "text", "text": QUESTION},
                ]
            ),
            assistant(
                [
                    {"type": "thinking", "thinking": "The diary will say.", "signature": "c2lnbmVk"},
                    {"type": "tool_use", "id": "c1", "name": "diary", "input": {"bed": 1}},
                ]
            ),
            user([{"type": "tool_result", "tool_use_id": "c1", "content": RESULT}]),
            assistant("It is a leek."),
            *garden_chat(13),
        ],
    },
    "/v1/responses": {
        "instructions": "You help with an allotment.",
        "input": [
            user([{"type": "input_text", "text": QUESTION}, {"type": "input_image", "image_url": PICTURE}]),
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVk"},
            {"type": "function_call", "call_id": "c1", "name": "diary", "arguments": ARGUMENTS},
            {"type": "function_call_output", "call_id": "c1", "output": RESULT},
            assistant("That is a leek."),
            *garden_chat(13),
        ],
    },
}
# The stub counts four characters to a token, which is far more than a real tokenizer finds in these words.
MISCOUNTED = [user("Temperature information throughout September. " * 150)]


def summarised(proxy, path):
    body = {"model": "summing", **SUMMARISED[path]}
    return proxy.http.post(path, json=body, headers=KEY | {"x-trim-user": "asha"}).raise_for_status()


# Stores hold these chats from schema 2 on. They are cut by size, so where their cuts fall may differ between releases.
STEPPED = {"stepped": "bees", "stepped-summing": "hens"}
STORED_TURNS = 7


def stepped(proxy, model, turns):
    """Asks the question of this turn, in a chat that has about 130 tokens a turn. The user is named after the model."""
    kept, messages = STEPPED[model], [system("You help with a smallholding.")]
    for week in range(1, turns + 1):
        messages += [
            user(f"I moved the {kept} to field {week}. What do they need this week?"),
            assistant(f"In week {week}: " + f"see that the {kept} have water and shade, " * 10 + "and note it down."),
        ]
    return proxy.chat(messages[:-1], model, KEY, user=model).raise_for_status()
