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
    url: Annotated[str, doc("The server's base URL, as you would give it to an SDK. If it has no path, `/v1` is added")]
    api_key_env: Annotated[
        str | None,
        doc(
            "The environment variable that holds this upstream's API key. If unset, each caller's own key is passed on"
        ),
    ] = None
    open: Annotated[
        bool,
        doc("Let anyone who can reach the proxy spend the key in `api_key_env`. Otherwise that key needs `clients`"),
    ] = False
    api: Annotated[
        ApiName,
        doc(
            f"The API that this server speaks: {API_CHOICES}. The proxy uses it for its own calls, such as summaries, "
            f"and to route requests that name no model. The default is {_API_HOSTS}"
        ),
    ] = CHAT.name
    timeout: Annotated[Seconds, doc("A call fails if the upstream sends nothing for this many seconds")] = 600


class Price(Section, frozen=True):
    input: Annotated[Dollars, doc("Dollars for a million prompt tokens")]
    output: Annotated[Dollars, doc("Dollars for a million answer tokens")]
    cache_read: Annotated[
        Dollars | None, doc("Dollars for a million tokens read from the prompt cache. If unset, the same as `input`")
    ] = None
    cache_write: Annotated[
        Dollars | None, doc("Dollars for a million tokens written to the prompt cache. If unset, the same as `input`")
    ] = None


class Summary(Section, frozen=True):
    model: Annotated[
        str | None,
        doc(
            "The model that writes summaries. Its own entry gives its upstream and budget. If unset, the "
            "request's model writes them"
        ),
    ] = None
    max_tokens: Annotated[Count, doc("The most tokens that a summary may have")] = 600
    timeout: Annotated[
        Seconds, doc("How many seconds requests wait for a summary, counted from when work on it began")
    ] = 20
    into: Annotated[
        Literal["system", "user"] | None,
        doc(
            "The message that gets the summary: `system` or `user`. If unset, it is `user` when the summary "
            "covers tool results or `keep_first` is `true`, and otherwise `system`"
        ),
    ] = None
    prompt: Annotated[str | None, doc("Instructions for the summariser, in place of the built-in ones")] = None
    prefetch: Annotated[
        bool, doc("Write the next summary shortly before it is needed, so that no request waits for it")
    ] = True


class ModelPolicy(Section, frozen=True):
    upstream: Annotated[
        str | None, doc("Where the model is served: a name under `upstreams`, or the built-in `stub`")
    ] = None
    model: Annotated[
        Name | None, doc("Send requests upstream under this model name, which makes the entry an alias")
    ] = None
    budget: Annotated[
        Count | Literal["auto", "none"],
        doc(
            "The most prompt tokens to send, such as `8000` or `8k`. `auto` is the model's window less room for "
            "the answer, and a number is lowered to that if need be. `none` never trims for size"
        ),
    ] = "auto"
    tokenizer: Annotated[
        str | None,
        doc(
            "What counts the tokens: `o200k_base`, `cl100k_base`, `tiktoken:NAME`, `hf:REPO_OR_FOLDER` or "
            "`chars4`. If unset, the model's name decides"
        ),
    ] = None
    step: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        doc(
            "How much one cut frees, as a share of the budget less the instructions and tools. With 0 it drops "
            "only what must go. If unset, it is 0.5, or 0 for a budget under 2,048"
        ),
    ] = None
    max_turns: Annotated[
        Count | None,
        doc(
            "Cut the history once it has more turns than this, counting the newest. A turn is what the user "
            "says and all that follows it"
        ),
    ] = None
    keep_turns: Annotated[
        Count | None, doc("How many turns are left after a cut by `max_turns`. If unset, the same as `max_turns`")
    ] = None
    keep_first: Annotated[
        bool | None,
        doc(
            "Keep the text of the first user message, which is often the task. If unset, it is kept, except "
            "with the textbook settings"
        ),
    ] = None
    pin: Annotated[
        tuple[str, ...],
        doc(
            "A list of regular expressions. A user message or tool result that matches one is kept across cuts. "
            "Known agents' rules are kept without this"
        ),
    ] = ()
    over_budget: Annotated[
        Literal["forward", "shorten", "reject"],
        doc(
            "What to do if the instructions, tools and newest user message alone exceed the budget. `forward` "
            "sends them anyway, and sets `x-trim-over-budget`. `shorten` keeps only the start and end of the "
            "largest text, and never changes tools. `reject` answers 400"
        ),
    ] = "forward"
    summary: Annotated[
        Summary | Literal["extract"] | bool | None,
        doc(
            "What stands in for dropped messages. `extract` quotes parts of them, and needs no model. `true`, "
            "or a mapping of the keys under `summary`, has a model summarise them. `false` adds nothing. If "
            "unset, it is `extract`, or `false` with the textbook settings"
        ),
    ] = None
    recall: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None,
        doc(
            "The share of the budget for quotes of dropped messages that bear on the newest question. `true` is 0.25, "
            "and `false` turns it off. Unset, a chat gets 0.125 for its short questions, and an agent gets none"
        ),
    ] = None
    facts: Annotated[bool, doc("Add the stored facts about the request's user to the system message")] = False
    shadow: Annotated[bool, doc("Report what would be trimmed, and send the request unchanged")] = False
    price: Annotated[
        Price | None,
        doc("The model's prices, as a mapping of the keys under `price`. If unset, its listed prices are used"),
    ] = None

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
    key_env: Annotated[Name | None, doc("The environment variable that holds this client's key")] = None
    key_file: Annotated[
        Name | None,
        doc(
            "A file that holds the key, in place of `key_env`. Changes to it need no restart. If it is missing "
            "or empty, the client is disabled"
        ),
    ] = None
    budget: Annotated[
        Count | None, doc("The most prompt tokens for this client. It can lower a model's budget, but never raise it")
    ] = None
    models: Annotated[
        tuple[Name, ...] | None,
        doc("The models that this client may use, as a list of names or globs. If unset, it may use all"),
    ] = None
    cap: Annotated[
        SpendingCap | None,
        doc(
            "This client's daily spending cap, such as `{usd: 20, tokens: 5m}`. Each limit replaces the same "
            "one in `caps.client`"
        ),
    ] = None


class Settings(Section, frozen=True):
    store: Annotated[
        str | None,
        doc(
            "The database: a SQLite file or a `postgresql://` URL. If unset, it is a file in the data folder. A "
            "change needs a restart"
        ),
    ] = None
    admin_key_env: Annotated[
        str | None,
        doc("The environment variable that holds the admin key. If unset, a key is made and kept in the data folder"),
    ] = None
    allowed_hosts: Annotated[
        tuple[str, ...] | None,
        doc(
            "The public host names that the proxy answers to, as a list of names or globs. If unset, a proxy on "
            "loopback answers to none, and any other proxy to all"
        ),
    ] = None
    cors_origins: Annotated[
        tuple[str, ...],
        doc("A list of web origins, such as `https://chat.example.org`, whose pages may call the proxy"),
    ] = ()
    max_body_mb: Annotated[
        Count, doc("The largest request body, in MiB once it is unpacked. A larger one gets 413")
    ] = 64
    max_requests: Annotated[Count, doc("The most requests that one worker serves at once. The next gets 503")] = 4096
    max_buffered_mb: Annotated[
        Count, doc("The most MiB of request bodies that one worker holds at once. The next request gets 503")
    ] = 1024
    ledger_days: Annotated[
        Annotated[int, Meta(ge=0)],
        doc("How many days the ledger keeps a request. With 0, nothing is recorded. A change needs a restart"),
    ] = 90
    caps: Annotated[
        SpendingCaps | None,
        doc(
            "Daily spending caps for every user and every client, such as `{user: {usd: 2}, client: {usd: 50, "
            "tokens: 20m}}`"
        ),
    ] = None
    capture: Annotated[
        CaptureSettings | None,
        doc(
            "A folder in which to keep each request, with its messages, as received and as sent. To set its "
            "limits too, give a mapping of `folder`, `max_mb` and `days`"
        ),
    ] = None
