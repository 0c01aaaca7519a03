"""Every key of policies.yaml. scripts/reference.py copies the text under each key into docs/policies.md."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from trimproxy.dialects import CHAT, DIALECTS

STUB = "stub"
STUB_URL = "stub://built-in/v1"

Count = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(min_length=1, max_length=512)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Dollars = Annotated[float, Meta(ge=0, le=1e6)]

if TYPE_CHECKING:
    ApiName = str
else:
    ApiName = Literal[tuple(DIALECTS)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """One mapping of the policy file."""


class Upstream(Section, frozen=True):
    url: str
    """The server's base URL, as you would give it to an SDK. If it has no path, `/v1` is added."""

    api_key_env: str | None = None
    """The environment variable that holds this upstream's API key. If unset, each caller's own key is passed on."""

    open: bool = False
    """Let anyone who can reach the proxy spend the key in `api_key_env`. Otherwise that key needs `clients`."""

    api: ApiName = CHAT.name
    """The API that this server speaks: `chat`, `messages`, `responses` or `ollama`. The proxy uses it for its own
    calls, such as summaries, and to route requests that name no model. The default is `messages` for
    api.anthropic.com."""

    timeout: Seconds = 600
    """A call fails if the upstream sends nothing for this many seconds."""


class Price(Section, frozen=True):
    input: Dollars
    """Dollars for a million prompt tokens."""

    output: Dollars
    """Dollars for a million answer tokens."""

    cache_read: Dollars | None = None
    """Dollars for a million tokens read from the prompt cache. If unset, the same as `input`."""

    cache_write: Dollars | None = None
    """Dollars for a million tokens written to the prompt cache. If unset, the same as `input`."""


class Summary(Section, frozen=True):
    model: str | None = None
    """The model that writes summaries. Its own entry gives its upstream and budget. If unset, the request's model
    writes them."""

    max_tokens: Count = 600
    """The most tokens that a summary may have."""

    timeout: Seconds = 20
    """How many seconds requests wait for a summary, counted from when work on it began."""

    into: Literal["system", "user"] | None = None
    """The message that gets the summary: `system` or `user`. If unset, it is `user` when the summary covers tool
    results or `keep_first` is `true`, and otherwise `system`."""

    prompt: str | None = None
    """Instructions for the summariser, in place of the built-in ones."""

    prefetch: bool = True
    """Write the next summary shortly before it is needed, so that no request waits for it."""


class ModelPolicy(Section, frozen=True):
    upstream: str | None = None
    """Where the model is served: a name under `upstreams`, or the built-in `stub`."""

    model: Name | None = None
    """Send requests upstream under this model name, which makes the entry an alias."""

    budget: Count | Literal["auto", "none"] = "auto"
    """The most prompt tokens to send, such as `8000` or `8k`. `auto` is the model's window less room for the answer,
    and a number is lowered to that if need be. `none` never trims for size."""

    tokenizer: str | None = None
    """What counts the tokens: `o200k_base`, `cl100k_base`, `tiktoken:NAME`, `hf:REPO_OR_FOLDER` or `chars4`. If unset,
    the model's name decides."""

    step: Annotated[float, Meta(ge=0, le=1)] | None = None
    """How much one cut frees, as a share of the budget less the instructions and tools. With 0 it drops only what must
    go. If unset, it is 0.5, or 0 for a budget under 2,048."""

    max_turns: Count | None = None
    """Cut the history once it has more turns than this, counting the newest. A turn is what the user says and all that
    follows it."""

    keep_turns: Count | None = None
    """How many turns are left after a cut by `max_turns`. If unset, the same as `max_turns`."""

    keep_first: bool | None = None
    """Keep the text of the first user message, which is often the task. If unset, it is kept, except with the textbook
    settings."""

    pin: tuple[str, ...] = ()
    """A list of regular expressions. A user message or tool result that matches one is kept across cuts. Known agents'
    rules are kept without this."""

    over_budget: Literal["forward", "shorten", "reject"] = "forward"
    """What to do if the instructions, tools and newest user message alone exceed the budget. `forward` sends them
    anyway, and sets `x-trim-over-budget`. `shorten` keeps only the start and end of the largest text, and never changes
    tools. `reject` answers 400."""

    summary: Summary | Literal["extract"] | bool | None = None
    """What stands in for dropped messages. `extract` quotes parts of them, and needs no model. `true`, or a mapping of
    the keys under `summary`, has a model summarise them. `false` adds nothing. If unset, it is `extract`, or `false`
    with the textbook settings."""

    recall: Annotated[float, Meta(ge=0, lt=1)] | None = None
    """The share of the budget for quotes of dropped messages that bear on the newest question. `true` is 0.25, and
    `false` turns it off. Unset, a chat with no `summary` gets 0.125 for its short questions, and an agent gets
    none."""

    facts: bool = False
    """Add the stored facts about the request's user to the system message."""

    shadow: bool = False
    """Report what would be trimmed, and send the request unchanged."""

    price: Price | None = None
    """The model's prices, as a mapping of the keys under `price`. If unset, its listed prices are used."""

    @property
    def has_built_in_tokenizer(self) -> bool:
        return ":" not in (self.tokenizer or "")


class SpendingCap(Section, frozen=True):
    """The most that may be spent in a UTC day. `tokens` counts prompts and answers."""

    usd: Dollars | None = None
    tokens: Annotated[int, Meta(ge=0)] | None = None


class SpendingCaps(Section, frozen=True):
    """The cap on each user of each client, and the cap on each client."""

    user: SpendingCap | None = None
    client: SpendingCap | None = None


class CaptureSettings(Section, frozen=True):
    """Where captures are kept. Each lasts for `days`, unless the folder passes `max_mb` MiB: then the oldest go."""

    folder: Name
    max_mb: Count = 1024
    days: Annotated[float, Meta(gt=0)] = 7


class Client(Section, frozen=True):
    key_env: Name | None = None
    """The environment variable that holds this client's key."""

    key_file: Name | None = None
    """A file that holds the key, in place of `key_env`. Changes to it need no restart. If it is missing or empty, the
    client is disabled."""

    budget: Count | None = None
    """The most prompt tokens for this client. It can lower a model's budget, but never raise it."""

    models: tuple[Name, ...] | None = None
    """The models that this client may use, as a list of names or globs. If unset, it may use all."""

    cap: SpendingCap | None = None
    """This client's daily spending cap, such as `{usd: 20, tokens: 5m}`. Each limit replaces the same one in
    `caps.client`."""


class Settings(Section, frozen=True):
    store: str | None = None
    """The database: a SQLite file or a `postgresql://` URL. If unset, it is a file in the data folder. A change needs a
    restart."""

    admin_key_env: str | None = None
    """The environment variable that holds the admin key. If unset, a key is made and kept in the data folder."""

    allowed_hosts: tuple[str, ...] | None = None
    """The public host names that the proxy answers to, as a list of names or globs. If unset, a proxy on loopback
    answers to none, and any other proxy to all."""

    cors_origins: tuple[str, ...] = ()
    """A list of web origins, such as `https://chat.example.org`, whose pages may call the proxy."""

    max_body_mb: Count = 64
    """The largest request body, in MiB once it is unpacked. A larger one gets 413."""

    max_requests: Count = 4096
    """The most requests that one worker serves at once. The next gets 503."""

    max_buffered_mb: Count = 1024
    """The most MiB of request bodies that one worker holds at once. The next request gets 503."""

    ledger_days: Annotated[int, Meta(ge=0)] = 90
    """How many days the ledger keeps a request. With 0, nothing is recorded. A change needs a restart."""

    caps: SpendingCaps | None = None
    """Daily spending caps for every user and every client, such as `{user: {usd: 2}, client: {usd: 50, tokens:
    20m}}`."""

    capture: CaptureSettings | None = None
    """A folder in which to keep each request, with its messages, as received and as sent. To set its limits too, give a
    mapping of `folder`, `max_mb` and `days`."""
