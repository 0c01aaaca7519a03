CREATE TABLE public.counters (
    name bytea NOT NULL,
    value bigint NOT NULL
);
CREATE TABLE public.facts (
    key bytea NOT NULL,
    tenant bytea NOT NULL,
    "user" bytea NOT NULL,
    document bytea NOT NULL
);
CREATE TABLE public.learnt (
    key bytea NOT NULL,
    value double precision NOT NULL,
    written double precision NOT NULL,
    expires double precision NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE public.leases (
    key bytea NOT NULL,
    holder text NOT NULL,
    expires double precision NOT NULL
);
CREATE TABLE public.ledger_calls (
    id text NOT NULL,
    at double precision NOT NULL,
    seconds double precision NOT NULL,
    conversation bigint NOT NULL,
    tenant text NOT NULL,
    "user" text NOT NULL,
    api text NOT NULL,
    model text NOT NULL,
    summary text NOT NULL,
    status bigint NOT NULL,
    budget bigint NOT NULL,
    dropped bigint NOT NULL,
    fixed_tokens bigint NOT NULL,
    requests bigint NOT NULL,
    summariser_calls bigint NOT NULL,
    conversations bigint NOT NULL,
    failed bigint NOT NULL,
    trimmed bigint NOT NULL,
    cuts bigint NOT NULL,
    shadowed bigint NOT NULL,
    estimated bigint NOT NULL,
    unpriced bigint NOT NULL,
    tokens_before bigint NOT NULL,
    tokens_after bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    cost_usd double precision NOT NULL,
    summariser_usd double precision NOT NULL,
    saved_usd double precision NOT NULL,
    shadow_saved_usd double precision NOT NULL,
    shadow_trimmed bigint NOT NULL,
    shadow_cuts bigint NOT NULL,
    shadow_removed_tokens bigint NOT NULL,
    shadow_summariser_usd double precision NOT NULL
);
CREATE TABLE public.ledger_conversations (
    id bigint NOT NULL,
    tenant text NOT NULL,
    "user" text NOT NULL,
    session text NOT NULL,
    model text NOT NULL,
    first_at double precision NOT NULL,
    last_at double precision NOT NULL,
    peak_tokens bigint NOT NULL,
    requests bigint NOT NULL,
    summariser_calls bigint NOT NULL,
    conversations bigint NOT NULL,
    failed bigint NOT NULL,
    trimmed bigint NOT NULL,
    cuts bigint NOT NULL,
    shadowed bigint NOT NULL,
    estimated bigint NOT NULL,
    unpriced bigint NOT NULL,
    tokens_before bigint NOT NULL,
    tokens_after bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    cost_usd double precision NOT NULL,
    summariser_usd double precision NOT NULL,
    saved_usd double precision NOT NULL,
    shadow_saved_usd double precision NOT NULL,
    shadow_trimmed bigint NOT NULL,
    shadow_cuts bigint NOT NULL,
    shadow_removed_tokens bigint NOT NULL,
    shadow_summariser_usd double precision NOT NULL
);
CREATE TABLE public.ledger_held (
    id bigint NOT NULL,
    due double precision NOT NULL,
    oldest double precision NOT NULL,
    newest double precision NOT NULL,
    size integer NOT NULL,
    entries bytea NOT NULL
);
CREATE SEQUENCE public.ledger_held_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.ledger_held_id_seq OWNED BY public.ledger_held.id;
CREATE TABLE public.ledger_histories (
    key bigint NOT NULL,
    at bigint NOT NULL,
    conversation bigint NOT NULL,
    waiting text NOT NULL,
    unanswered bigint NOT NULL,
    tokens_before bigint NOT NULL,
    tokens_after bigint NOT NULL,
    dropped bigint NOT NULL
);
CREATE TABLE public.ledger_periods (
    span bigint NOT NULL,
    start bigint NOT NULL,
    model text NOT NULL,
    requests bigint NOT NULL,
    summariser_calls bigint NOT NULL,
    conversations bigint NOT NULL,
    failed bigint NOT NULL,
    trimmed bigint NOT NULL,
    cuts bigint NOT NULL,
    shadowed bigint NOT NULL,
    estimated bigint NOT NULL,
    unpriced bigint NOT NULL,
    tokens_before bigint NOT NULL,
    tokens_after bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    cost_usd double precision NOT NULL,
    summariser_usd double precision NOT NULL,
    saved_usd double precision NOT NULL,
    shadow_saved_usd double precision NOT NULL,
    shadow_trimmed bigint NOT NULL,
    shadow_cuts bigint NOT NULL,
    shadow_removed_tokens bigint NOT NULL,
    shadow_summariser_usd double precision NOT NULL
);
CREATE TABLE public.ledger_receipts (
    writer bigint NOT NULL,
    batch bigint NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE public.ledger_user_days (
    start bigint NOT NULL,
    tenant text NOT NULL,
    "user" text NOT NULL,
    requests bigint NOT NULL,
    summariser_calls bigint NOT NULL,
    conversations bigint NOT NULL,
    failed bigint NOT NULL,
    trimmed bigint NOT NULL,
    cuts bigint NOT NULL,
    shadowed bigint NOT NULL,
    estimated bigint NOT NULL,
    unpriced bigint NOT NULL,
    tokens_before bigint NOT NULL,
    tokens_after bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    cost_usd double precision NOT NULL,
    summariser_usd double precision NOT NULL,
    saved_usd double precision NOT NULL,
    shadow_saved_usd double precision NOT NULL,
    shadow_trimmed bigint NOT NULL,
    shadow_cuts bigint NOT NULL,
    shadow_removed_tokens bigint NOT NULL,
    shadow_summariser_usd double precision NOT NULL
);
CREATE TABLE public.spending (
    day bigint NOT NULL,
    tenant text NOT NULL,
    "user" text NOT NULL,
    worker bigint NOT NULL,
    usd double precision NOT NULL,
    tokens bigint NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE public.summaries (
    key bytea NOT NULL,
    used double precision NOT NULL,
    text bytea NOT NULL
);
CREATE TABLE public.trimproxy_schema (
    version integer NOT NULL
);
ALTER TABLE ONLY public.ledger_held ALTER COLUMN id SET DEFAULT nextval('public.ledger_held_id_seq'::regclass);
INSERT INTO public.counters VALUES ('\x66616374733a6b65792d3064363961346264663130393032616638386638643432623437363236303063', 303);
INSERT INTO public.counters VALUES ('\x6661637473', 303);
INSERT INTO public.counters VALUES ('\x6c6561726e74', 1);
INSERT INTO public.counters VALUES ('\x7370656e64696e67', 3);
INSERT INTO public.facts VALUES ('\x0038529db40e7e47c4aaf8e49bcbe63544928515d4f122362f1b782d3cfc96ee', '\x6b65792d3064363961346264663130393032616638386638643432623437363236303063', '\x61736861', '\x7b22746f776e223a2022e0a4aae0a58be0a496e0a4b0e0a4be222c2022736f696c223a2022636c6179227d');
INSERT INTO public.learnt VALUES ('\x328a1a1006415311852bc9dba51220a4', 1.189207115002721, 1798913828.2639887, 1799518628.2639887, 1);
INSERT INTO public.learnt VALUES ('\xf5823316607040dd3c0dddba5324c41f', 861, 1798913828.263996, 1799518628.263996, 1);
INSERT INTO public.learnt VALUES ('\x211d37d51a1a12a102b2980d5f0d0b90', 1798913828.2639287, 1798913828.2639987, 1798914428.2639987, 1);
INSERT INTO public.ledger_calls VALUES ('6641a43ae399aed7f08f', 1798913827.684009, 0.04796062399998391, 1, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्‍यो', 'chat', 'shadowed', '', 200, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 14, 14, 14, 17, 0, 0, 0.00082, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43af05c2d145e07', 1798913827.735225, 0.0008729590000484677, 1, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्‍यो', 'chat', 'shadowed', '', 200, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 37, 37, 37, 26, 14, 0, 0.001284, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43af1638e6cd4ce', 1798913827.7393062, 0.0010510759999533548, 1, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्‍यो', 'chat', 'shadowed', '', 200, 0, 4, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 60, 60, 60, 26, 37, 0, 0.001307, 0, 0, 0.00012699999999999994, 1, 1, 46, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43af1d337dfe8f5', 1798913827.7413142, 0.5186482839999371, 2, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', 'chat', 'miscounted', '', 200, 0, 0, 4, 1, 0, 1, 0, 0, 0, 0, 0, 0, 872, 872, 1729, 17, 0, 0, 0.01797, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b71237ae07b8e', 1798913828.2626607, 0.0013996780000979925, 3, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', 'chat', 'miscounted', '', 200, 0, 0, 4, 1, 0, 1, 0, 0, 0, 0, 0, 0, 872, 872, 1729, 17, 1729, 0, 0.002409, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b72ccbf5d5a3f', 1798913828.2698755, 0.006131422999942515, 4, 'key-0d69a4bdf10902af88f8d42b4762600c', '', 'chat', 'unpriced', '', 200, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b8864f0ebe40e', 1798913828.363461, 0.01180155300005481, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 'chat', 'stepped', '', 200, 600, 0, 12, 1, 0, 1, 0, 0, 0, 0, 0, 0, 31, 31, 31, 17, 0, 0, 0.00099, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b8da220a72710', 1798913828.3794796, 0.000822653000000173, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 'chat', 'stepped', '', 200, 600, 0, 12, 1, 0, 0, 0, 0, 0, 0, 0, 0, 161, 161, 161, 26, 31, 0, 0.002371, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b8e6c3555527f', 1798913828.3825195, 0.0017383460000246487, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 'chat', 'stepped', '', 200, 600, 0, 12, 1, 0, 0, 0, 0, 0, 0, 0, 0, 291, 291, 291, 26, 161, 0, 0.002501, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b8f66ab1b2258', 1798913828.3865108, 0.0015950210000710285, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 'chat', 'stepped', '', 200, 600, 0, 12, 1, 0, 0, 0, 0, 0, 0, 0, 0, 421, 421, 421, 26, 291, 0, 0.002631, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b905066fe4f5a', 1798913828.3904135, 0.0018819820000999243, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 'chat', 'stepped', '', 200, 600, 0, 12, 1, 0, 0, 0, 0, 0, 0, 0, 0, 551, 551, 551, 27, 421, 0, 0.002801, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b913ba78c7995', 1798913828.3943565, 0.0069515110000111235, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 'chat', 'stepped', '', 200, 600, 6, 12, 1, 0, 0, 0, 1, 1, 0, 0, 0, 681, 291, 291, 26, 12, 0, 0.003842, 0, -0.000951, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b937e2e33930d', 1798913828.4039207, 0.0031469980000338182, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 'chat', 'stepped', '', 200, 600, 6, 12, 1, 0, 0, 0, 1, 0, 0, 0, 0, 811, 421, 421, 26, 291, 0, 0.002631, 0, 0.0003899999999999997, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b94e1aab926fb', 1798913828.4089904, 0.003153899000039928, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', '', 200, 600, 0, 12, 1, 0, 1, 0, 0, 0, 0, 0, 0, 31, 31, 31, 17, 0, 0, 0.00099, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b9642e2e956ff', 1798913828.4146109, 0.001110664999941946, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', '', 200, 600, 0, 12, 1, 0, 0, 0, 0, 0, 0, 0, 0, 161, 161, 161, 26, 31, 0, 0.002371, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b96f2621ab51f', 1798913828.4177752, 0.0023798280000164596, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', '', 200, 600, 0, 12, 1, 0, 0, 0, 0, 0, 0, 0, 0, 291, 291, 291, 26, 161, 0, 0.002501, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b97d4d3b749ab', 1798913828.4216897, 0.0010706749999371823, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', '', 200, 600, 0, 12, 1, 0, 0, 0, 0, 0, 0, 0, 0, 421, 421, 421, 26, 291, 0, 0.002631, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b98b2e35441e0', 1798913828.4246297, 0.0013009510000756563, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', '', 200, 600, 0, 12, 1, 0, 0, 0, 0, 0, 0, 0, 0, 551, 551, 551, 27, 421, 0, 0.002801, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b9967f23ea2cd', 1798913828.4277873, 0.022674373999961972, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', 'fresh', 200, 600, 8, 12, 1, 0, 0, 0, 1, 1, 0, 0, 0, 681, 199, 199, 26, 0, 0, 0.00303, 0, -0.00013900000000000023, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b9f8a82bd25bf', 1798913828.4527466, 0.001322522000009485, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', 'cached', 200, 600, 8, 12, 1, 0, 0, 0, 1, 0, 0, 0, 0, 811, 329, 329, 26, 199, 0, 0.002539, 0, 0.0004819999999999998, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b7560282df2b1', 1798913828.280038, 0.026568552000071577, 7, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'chat', 'summing', 'fresh', 200, 0, 16, 11, 1, 0, 1, 0, 1, 1, 0, 0, 0, 341, 190, 190, 27, 0, 0, 0.00298, 0, 0.0001510000000000001, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b7560282df2b1', 1798913828.2968132, 0.005444742999998198, 7, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'chat', 'summing', '', 200, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 293, 5, 0, 0, 0.00313, 0.00313, -0.00313, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b7c3d7cdc9291', 1798913828.308277, 0.020097681000038392, 8, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'messages', 'summing', 'fresh', 200, 0, 16, 11, 1, 0, 1, 0, 1, 1, 0, 0, 0, 343, 190, 190, 27, 0, 0, 0.00298, 0, 0.00015299999999999992, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b7c3d7cdc9291', 1798913828.3153546, 0.0007279120000021067, 8, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'messages', 'summing', '', 200, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 294, 5, 0, 0, 0.00314, 0.00314, -0.00314, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b81e6d59dc22a', 1798913828.3315566, 0.02353561500001433, 9, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'responses', 'summing', 'fresh', 200, 0, 17, 11, 1, 0, 1, 0, 1, 1, 0, 0, 0, 342, 190, 190, 27, 190, 0, 0.00127, 0, 0.000152, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b81e6d59dc22a', 1798913828.3481195, 0.0011313960000052248, 9, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'responses', 'summing', '', 200, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 295, 5, 123, 0, 0.002043, 0.002043, -0.002043, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b9967f23ea2cd', 1798913828.4374728, 0.001106239000023379, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', '', 200, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 539, 29, 0, 0, 0.00655, 0.00655, -0.00655, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES ('6641a43b9967f23ea2cd', 1798913828.4450767, 0.0007228139999142513, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 'chat', 'stepped-summing', '', 200, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 289, 29, 123, 0, 0.002943, 0.002943, -0.002943, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (1, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्‍यो', '', 'shadowed', 1798913827.684009, 1798913827.7393062, 60, 3, 0, 1, 0, 0, 0, 3, 0, 0, 111, 111, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994, 1, 1, 46, 0);
INSERT INTO public.ledger_conversations VALUES (2, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', '', 'miscounted', 1798913827.7413142, 1798913827.7413142, 872, 1, 0, 1, 0, 0, 0, 0, 0, 0, 872, 872, 1729, 17, 0, 0, 0.01797, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (3, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', '', 'miscounted', 1798913828.2626607, 1798913828.2626607, 872, 1, 0, 1, 0, 0, 0, 0, 0, 0, 872, 872, 1729, 17, 1729, 0, 0.002409, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (4, 'key-0d69a4bdf10902af88f8d42b4762600c', '', '山田　花子', 'unpriced', 1798913828.2698755, 1798913828.2698755, 14, 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', '', 'stepped', 1798913828.363461, 1798913828.4039207, 811, 7, 0, 1, 0, 2, 1, 0, 0, 0, 2947, 2167, 2167, 174, 1207, 0, 0.017767, 0, -0.0005610000000000003, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', '', 'stepped-summing', 1798913828.4089904, 1798913828.4527466, 811, 7, 2, 1, 0, 2, 1, 0, 0, 0, 2947, 1983, 2811, 232, 1226, 0, 0.026355999999999997, 0.009493, -0.00915, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (7, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', '', 'summing', 1798913828.280038, 1798913828.2968132, 341, 1, 1, 1, 0, 1, 1, 0, 0, 0, 341, 190, 483, 32, 0, 0, 0.00611, 0.00313, -0.002979, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (8, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', '', 'summing', 1798913828.308277, 1798913828.3153546, 343, 1, 1, 1, 0, 1, 1, 0, 0, 0, 343, 190, 484, 32, 0, 0, 0.0061200000000000004, 0.00314, -0.002987, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (9, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', '', 'summing', 1798913828.3315566, 1798913828.3481195, 342, 1, 1, 1, 0, 1, 1, 0, 0, 0, 342, 190, 485, 32, 313, 0, 0.003313, 0.002043, -0.001891, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_held VALUES (2, 1798913833.6698735, 1798913831.0175195, 1798913831.0175195, 1, '\x91dc001ccb41dace4fc9c11f0acb3f72e4aafeb40000d9246b65792d3064363961346264663130393032616638386638643432623437363236303063a4696e6573a0cf7d2e2163bf277c1b93d3b18e3f81a1df2eb8d394e9af1636391250cf03099ae92c005d97c0a463686174a5706c61696eccc8c2c253530000a084a5696e70757453a66f75747075741aaa63616368655f7265616400ab63616368655f777269746500c2cb3f5ea35935fc3b4f5394cb4024000000000000cb4044000000000000cb3ff0000000000000cb4024000000000000b4363634316134336531313237663934376233386300cb3ee2dfd694ccab3fc000');
INSERT INTO public.ledger_histories VALUES (-8827936624296508718, 1798913828, 5, '', 0, 551, 551, 0);
INSERT INTO public.ledger_histories VALUES (-8211599535015573499, 1798913827, 1, ' 1', 0, 60, 14, 4);
INSERT INTO public.ledger_histories VALUES (-6737334316790948218, 1798913828, 6, '', 0, 31, 31, 0);
INSERT INTO public.ledger_histories VALUES (-6094187038586407699, 1798913827, 1, '', 0, 37, 37, 0);
INSERT INTO public.ledger_histories VALUES (-5628848365678351803, 1798913828, 6, '', 0, 681, 199, 8);
INSERT INTO public.ledger_histories VALUES (-5506939028224270884, 1798913828, 4, '', 0, 0, 0, 0);
INSERT INTO public.ledger_histories VALUES (-3853054071132135925, 1798913828, 6, '', 0, 291, 291, 0);
INSERT INTO public.ledger_histories VALUES (-3404666279922824022, 1798913828, 5, '', 0, 681, 291, 6);
INSERT INTO public.ledger_histories VALUES (-3147533441096027816, 1798913828, 5, '', 0, 291, 291, 0);
INSERT INTO public.ledger_histories VALUES (-3029028736369934567, 1798913828, 6, '', 0, 551, 551, 0);
INSERT INTO public.ledger_histories VALUES (-2841113075644408867, 1798913828, 6, ' 6', 0, 811, 329, 8);
INSERT INTO public.ledger_histories VALUES (-2630153791033128684, 1798913828, 6, '', 0, 161, 161, 0);
INSERT INTO public.ledger_histories VALUES (-2361581928267072109, 1798913828, 6, '', 0, 421, 421, 0);
INSERT INTO public.ledger_histories VALUES (-1273977023945666051, 1798913828, 5, '', 0, 421, 421, 0);
INSERT INTO public.ledger_histories VALUES (-141376437319789265, 1798913828, 3, ' 2 3', 0, 872, 872, 0);
INSERT INTO public.ledger_histories VALUES (-80864680347129763, 1798913828, 5, '', 0, 161, 161, 0);
INSERT INTO public.ledger_histories VALUES (1609227004886531552, 1798913828, 5, ' 5', 0, 811, 421, 6);
INSERT INTO public.ledger_histories VALUES (2963598987065348605, 1798913828, 5, '', 0, 31, 31, 0);
INSERT INTO public.ledger_histories VALUES (3034063245444876144, 1798913828, 4, ' 4', 0, 14, 14, 0);
INSERT INTO public.ledger_histories VALUES (4363192895931235114, 1798913827, 1, '', 0, 14, 14, 0);
INSERT INTO public.ledger_histories VALUES (-5145568067221148527, 1798913828, 9, ' 9', 0, 342, 190, 17);
INSERT INTO public.ledger_histories VALUES (-3571644223949736490, 1798913828, 7, ' 7', 0, 341, 190, 16);
INSERT INTO public.ledger_histories VALUES (-1227254837015246853, 1798913828, 8, ' 8', 0, 343, 190, 16);
INSERT INTO public.ledger_periods VALUES (60, 1798913820, 'shadowed', 3, 0, 1, 0, 0, 0, 3, 0, 0, 111, 111, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994, 1, 1, 46, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798912800, 'shadowed', 3, 0, 1, 0, 0, 0, 3, 0, 0, 111, 111, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994, 1, 1, 46, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'shadowed', 3, 0, 1, 0, 0, 0, 3, 0, 0, 111, 111, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994, 1, 1, 46, 0);
INSERT INTO public.ledger_periods VALUES (60, 1798913820, 'miscounted', 2, 0, 2, 0, 0, 0, 0, 0, 0, 1744, 1744, 3458, 34, 1729, 0, 0.020379, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798912800, 'miscounted', 2, 0, 2, 0, 0, 0, 0, 0, 0, 1744, 1744, 3458, 34, 1729, 0, 0.020379, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'miscounted', 2, 0, 2, 0, 0, 0, 0, 0, 0, 1744, 1744, 3458, 34, 1729, 0, 0.020379, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (60, 1798913820, 'unpriced', 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798912800, 'unpriced', 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'unpriced', 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (60, 1798913820, 'stepped', 7, 0, 1, 0, 2, 1, 0, 0, 0, 2947, 2167, 2167, 174, 1207, 0, 0.017767, 0, -0.0005610000000000003, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798912800, 'stepped', 7, 0, 1, 0, 2, 1, 0, 0, 0, 2947, 2167, 2167, 174, 1207, 0, 0.017767, 0, -0.0005610000000000003, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'stepped', 7, 0, 1, 0, 2, 1, 0, 0, 0, 2947, 2167, 2167, 174, 1207, 0, 0.017767, 0, -0.0005610000000000003, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (60, 1798913820, 'summing', 3, 3, 3, 0, 3, 3, 0, 0, 0, 1026, 570, 1452, 96, 313, 0, 0.015543000000000001, 0.008313, -0.007857, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798912800, 'summing', 3, 3, 3, 0, 3, 3, 0, 0, 0, 1026, 570, 1452, 96, 313, 0, 0.015543000000000001, 0.008313, -0.007857, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'summing', 3, 3, 3, 0, 3, 3, 0, 0, 0, 1026, 570, 1452, 96, 313, 0, 0.015543000000000001, 0.008313, -0.007857, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (60, 1798913820, 'stepped-summing', 7, 2, 1, 0, 2, 1, 0, 0, 0, 2947, 1983, 2811, 232, 1226, 0, 0.026355999999999997, 0.009493, -0.00915, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798912800, 'stepped-summing', 7, 2, 1, 0, 2, 1, 0, 0, 0, 2947, 1983, 2811, 232, 1226, 0, 0.026355999999999997, 0.009493, -0.00915, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'stepped-summing', 7, 2, 1, 0, 2, 1, 0, 0, 0, 2947, 1983, 2811, 232, 1226, 0, 0.026355999999999997, 0.009493, -0.00915, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_receipts VALUES (4172909813357821123, 2, 1798913831.171374);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्‍यो', 3, 0, 1, 0, 0, 0, 3, 0, 0, 111, 111, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994, 1, 1, 46, 0);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', 2, 0, 2, 0, 0, 0, 0, 0, 0, 1744, 1744, 3458, 34, 1729, 0, 0.020379, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', '', 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 7, 0, 1, 0, 2, 1, 0, 0, 0, 2947, 2167, 2167, 174, 1207, 0, 0.017767, 0, -0.0005610000000000003, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 3, 3, 3, 0, 3, 3, 0, 0, 0, 1026, 570, 1452, 96, 313, 0, 0.015543000000000001, 0.008313, -0.007857, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 7, 2, 1, 0, 2, 1, 0, 0, 0, 2947, 1983, 2811, 232, 1226, 0, 0.026355999999999997, 0.009493, -0.00915, 0, 0, 0, 0, 0);
INSERT INTO public.spending VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्‍यो', 4363535188499027388, 0.003411, 180, 1);
INSERT INTO public.spending VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped', 4363535188499027388, 0.017767, 2341, 2);
INSERT INTO public.spending VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 4363535188499027388, 0.015543, 1548, 2);
INSERT INTO public.spending VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', 4363535188499027388, 0.020379, 3492, 2);
INSERT INTO public.spending VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'stepped-summing', 4363535188499027388, 0.026356, 3043, 2);
INSERT INTO public.spending VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', '', 4363535188499027388, 0.085326, 10744, 3);
INSERT INTO public.spending VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'ines', 4363535188499027388, 0.00187, 109, 3);
INSERT INTO public.summaries VALUES ('\x8b8dc1499427a9d5f3ecc5600d062d9c0fa491da52f29625a45b859a1490c460', 1798913828.302914, '\x5b61747461636865643a20696d6167655d');
INSERT INTO public.summaries VALUES ('\x7683bb1b2f503c9b5e006ee052bc671c887f17602cfb48966a1a3d5f64e12594', 1798913828.3167758, '\x5b61747461636865643a20696d6167655d');
INSERT INTO public.summaries VALUES ('\x15d89cd8543c2308d8b1da90f54d63402200bd6166816aab28d266eb53040006', 1798913828.350503, '\x5b61747461636865643a20696d6167655d');
INSERT INTO public.summaries VALUES ('\x2f47517b446fb199b00729f23a208df2c62185e9dc879c0a19279440bc1a13ca', 1798913828.439423, '\x49206d6f766564207468652068656e7320746f206669656c6420312e2049206d6f766564207468652068656e7320746f206669656c6420322e2049206d6f766564207468652068656e7320746f206669656c6420332e2049206d6f766564207468652068656e7320746f206669656c6420342e');
INSERT INTO public.summaries VALUES ('\x56976806cedbd168bbeed5a641132e0c7501c6b1c9f7570406037ada6c0ec240', 1798913828.4465206, '\x49206d6f766564207468652068656e7320746f206669656c6420312e2049206d6f766564207468652068656e7320746f206669656c6420322e2049206d6f766564207468652068656e7320746f206669656c6420332e2049206d6f766564207468652068656e7320746f206669656c6420342e');
INSERT INTO public.trimproxy_schema VALUES (2);
SELECT pg_catalog.setval('public.ledger_held_id_seq', 2, true);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.learnt
    ADD CONSTRAINT learnt_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.ledger_conversations
    ADD CONSTRAINT ledger_conversations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ledger_held
    ADD CONSTRAINT ledger_held_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ledger_histories
    ADD CONSTRAINT ledger_histories_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.ledger_periods
    ADD CONSTRAINT ledger_periods_pkey PRIMARY KEY (span, start, model);
ALTER TABLE ONLY public.ledger_receipts
    ADD CONSTRAINT ledger_receipts_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY public.ledger_user_days
    ADD CONSTRAINT ledger_user_days_pkey PRIMARY KEY (start, tenant, "user");
ALTER TABLE ONLY public.spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (day, tenant, "user", worker);
ALTER TABLE ONLY public.summaries
    ADD CONSTRAINT summaries_pkey PRIMARY KEY (key);
CREATE INDEX ix_facts_tenant ON public.facts USING btree (tenant);
CREATE INDEX ix_learnt_revision ON public.learnt USING btree (revision);
CREATE INDEX ix_spending_revision ON public.spending USING btree (day, revision);
CREATE INDEX ix_summaries_used ON public.summaries USING btree (used);
CREATE INDEX ledger_calls_by_conversation ON public.ledger_calls USING btree (conversation, at);
CREATE INDEX ledger_calls_by_time ON public.ledger_calls USING btree (at);
CREATE INDEX ledger_conversations_by_cost ON public.ledger_conversations USING btree (cost_usd, input_tokens);
CREATE INDEX ledger_conversations_by_time ON public.ledger_conversations USING btree (last_at);
