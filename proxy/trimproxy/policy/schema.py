"""Every key of policies.yaml. The reference in docs/policies.md is generated from these types."""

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
API_CHOICES = " or ".join(", ".join(f"`{name}`" for name in DIALECTS).rsplit(", ", 1))
_API_HOSTS = ", ".join(f"`{dialect.name}` for {host}" for dialect in DIALECTS.values() for host in dialect.hosts)


def doc(text: str) -> Meta:
    return Meta(description=text)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Upstream(Section, frozen=True):
    url: Annotated[str, doc("The base URL, as an SDK takes it. A bare host gets `/v1`")]
    api_key_env: Annotated[
        str | None, doc("The variable that holds this upstream's key. Without it the caller's key is passed on")
    ] = None
    open: Annotated[bool, doc("Let anyone who can reach the proxy spend the held key, with no `clients`")] = False
    api: Annotated[
        ApiName,
        doc(f"Its own API, for summaries and requests that name no model: {API_CHOICES}. {_API_HOSTS}"),
    ] = CHAT.name
    timeout: Annotated[Seconds, doc("Seconds of silence after which a call fails")] = 600


class Price(Section, frozen=True):
    input: Annotated[Dollars, doc("Dollars a million prompt tokens")]
    output: Annotated[Dollars, doc("Dollars a million answer tokens")]
    cache_read: Annotated[Dollars | None, doc("The same for tokens read from the cache; unset, as `input`")] = None
    cache_write: Annotated[Dollars | None, doc("The same for tokens written to the cache; unset, as `input`")] = None


class Summary(Section, frozen=True):
    model: Annotated[
        str | None, doc("The summariser, whose own entry gives its upstream and budget; unset, the request's model")
    ] = None
    max_tokens: Annotated[Count, doc("The most that a summary may take")] = 600
    timeout: Annotated[Seconds, doc("Requests wait until this many seconds after work on a summary began")] = 20
    into: Annotated[
        Literal["system", "user"] | None,
        doc("Where it goes; unset, `system` unless tool results were dropped or `keep_first` is `true`"),
    ] = None
    prompt: Annotated[str | None, doc("Instructions for the summariser, in place of the built-in ones")] = None
    prefetch: Annotated[bool, doc("Write the next cut's summary shortly before it is needed")] = True


class ModelPolicy(Section, frozen=True):
    upstream: Annotated[str | None, doc("A name under `upstreams`, or the built-in `stub`")] = None
    model: Annotated[
        Name | None, doc("The name that the upstream gets, which makes this entry an alias; unset, the request's")
    ] = None
    budget: Annotated[
        Count | Literal["auto", "none"],
        doc(
            "Prompt tokens (`8000`, `8k`, `8,000`); `auto`: the model's window less room to answer; "
            "`none`: never trim for size. A known window also caps a number"
        ),
    ] = "auto"
    tokenizer: Annotated[
        str | None,
        doc("`o200k_base`, `cl100k_base`, `tiktoken:NAME`, `hf:REPO_OR_FOLDER` or `chars4`; unset, by model name"),
    ] = None
    step: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        doc("The share of the room that one cut frees; unset, 0.5, or 0 for budgets under 2,048"),
    ] = None
    max_turns: Annotated[Count | None, doc("Cut once the history has more turns than this; the newest counts")] = None
    keep_turns: Annotated[Count | None, doc("The turns that such a cut keeps; unset, `max_turns`")] = None
    keep_first: Annotated[
        bool | None, doc("Keep the text of the first user message; unset, yes, except with the textbook settings")
    ] = None
    pin: Annotated[
        tuple[str, ...], doc("Regular expressions for texts to keep across cuts, beside the built-in ones")
    ] = ()
    over_budget: Annotated[
        Literal["forward", "shorten", "reject"],
        doc(
            "If the instructions, tools and newest user message exceed the budget: `forward` sends and flags them, "
            "`shorten` keeps the start and end of the largest, and `reject` answers 400"
        ),
    ] = "forward"
    summary: Annotated[
        Summary | Literal["extract"] | bool | None,
        doc(
            "`true` or a mapping for a model's summary, `extract` for one with no model, or `false`; "
            "unset, `extract`, except with the textbook settings"
        ),
    ] = None
    recall: Annotated[
        Annotated[float, Meta(ge=0, lt=1)],
        doc("`true` (0.25), or the share of the budget for dropped messages that bear on the newest question"),
    ] = 0
    facts: Annotated[bool, doc("Add the stored facts about the request's user to the system message")] = False
    shadow: Annotated[bool, doc("Report what would be trimmed, and send the request unchanged")] = False
    price: Annotated[Price | None, doc("A mapping of prices; unset, the model's known prices")] = None

    @property
    def has_built_in_tokenizer(self) -> bool:
        return ":" not in (self.tokenizer or "")


class SpendingCap(Section, frozen=True):
    usd: Annotated[Dollars | None, doc("Dollars a UTC day")] = None
    tokens: Annotated[Annotated[int, Meta(ge=0)] | None, doc("Prompt and answer tokens a UTC day")] = None


class SpendingCaps(Section, frozen=True):
    user: Annotated[SpendingCap | None, doc("The cap on each user of each client")] = None
    client: Annotated[SpendingCap | None, doc("The cap on each client")] = None


class CaptureSettings(Section, frozen=True):
    folder: Annotated[Name, doc("Where the captures are kept")]
    max_mb: Annotated[Count, doc("MiB, past which the oldest are deleted")] = 1024
    days: Annotated[Annotated[float, Meta(gt=0)], doc("Days that one is kept")] = 7


class Client(Section, frozen=True):
    key_env: Annotated[Name | None, doc("The variable that holds this client's key")] = None
    key_file: Annotated[
        Name | None, doc("Or a file that holds it, which is watched. If it is missing or empty, the client is disabled")
    ] = None
    budget: Annotated[Count | None, doc("Lowers every model's budget to this")] = None
    models: Annotated[tuple[Name, ...] | None, doc("The names or globs that it may ask for; unset, all")] = None
    cap: Annotated[SpendingCap | None, doc("Its own `usd` and `tokens` a day, each in place of `caps.client`'s")] = None


class Settings(Section, frozen=True):
    store: Annotated[
        str | None, doc("A SQLite file or a `postgresql://` URL; unset, a file in the data folder. Needs a restart")
    ] = None
    admin_key_env: Annotated[
        str | None, doc("The variable that holds the admin key; unset, one is made and kept in the data folder")
    ] = None
    allowed_hosts: Annotated[
        tuple[str, ...] | None,
        doc("Public names or globs that the proxy answers to; unset, none on loopback and any elsewhere"),
    ] = None
    cors_origins: Annotated[tuple[str, ...], doc("Web origins whose pages may call the proxy")] = ()
    max_body_mb: Annotated[Count, doc("MiB, once unpacked, past which a request gets 413")] = 64
    max_requests: Annotated[Count, doc("Requests under way in one worker, past which the next gets 503")] = 4096
    max_buffered_mb: Annotated[Count, doc("MiB of request bodies in one worker, past which the next gets 503")] = 1024
    ledger_days: Annotated[
        Annotated[int, Meta(ge=0)], doc("Days that the ledger keeps a request; 0 records none. Needs a restart")
    ] = 90
    caps: Annotated[
        SpendingCaps | None, doc("For `user` and for `client`, the most `usd` and `tokens` that each may spend a day")
    ] = None
    capture: Annotated[
        CaptureSettings | None,
        doc("A folder for each request as received and as sent, or a mapping of `folder`, `max_mb` and `days`"),
    ] = None
