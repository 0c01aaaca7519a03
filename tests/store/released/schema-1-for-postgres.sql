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
    shadow_saved_usd double precision NOT NULL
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
    shadow_saved_usd double precision NOT NULL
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
    shadow_saved_usd double precision NOT NULL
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
    shadow_saved_usd double precision NOT NULL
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
INSERT INTO public.facts VALUES ('\x0038529db40e7e47c4aaf8e49bcbe63544928515d4f122362f1b782d3cfc96ee', '\x6b65792d3064363961346264663130393032616638386638643432623437363236303063', '\x61736861', '\x7b22746f776e223a2022e0a4aae0a58be0a496e0a4b0e0a4be222c2022736f696c223a2022636c6179227d');
INSERT INTO public.learnt VALUES ('\x189280bcb935cbf62b8c2e3e9f719fee', 2.378414230005442, 1798878425.095541, 1799483225.095541, 1);
INSERT INTO public.learnt VALUES ('\xa88d5bd493434b9b5b2b494379ad69b3', 1798878425.0955205, 1798878425.095547, 1798879025.095547, 1);
INSERT INTO public.ledger_calls VALUES (1798878425.0508902, 0.0015367500000138534, 1, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्\u200dयो', 'chat', 'shadowed', '', 200, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 14, 14, 14, 17, 0, 0, 0.00082, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.0533316, 0.005220609000048171, 1, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्\u200dयो', 'chat', 'shadowed', '', 200, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 37, 37, 37, 26, 14, 0, 0.001284, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.0607655, 0.001490941000042767, 1, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्\u200dयो', 'chat', 'shadowed', '', 200, 0, 4, 1, 0, 0, 0, 1, 1, 1, 0, 0, 60, 14, 60, 26, 37, 0, 0.001307, 0, 0, 0.00012699999999999994);
INSERT INTO public.ledger_calls VALUES (1798878425.0635421, 0.026225806000070406, 2, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', 'chat', 'miscounted', '', 200, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 872, 872, 1729, 17, 0, 0, 0.01797, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.0921328, 0.0034727949999933116, 3, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', 'chat', 'miscounted', '', 200, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 872, 872, 1729, 17, 1729, 0, 0.002409, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.0971093, 0.0024775640000598287, 4, 'key-0d69a4bdf10902af88f8d42b4762600c', '', 'chat', 'unpriced', '', 200, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.1041722, 0.03259147500000381, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'chat', 'summing', 'fresh', 200, 0, 16, 1, 0, 1, 0, 1, 1, 0, 0, 0, 341, 190, 190, 27, 0, 0, 0.00298, 0, 0.0001510000000000001, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.1328948, 0.0005693199999541321, 5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'chat', 'summing', '', 200, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 293, 5, 0, 0, 0.00313, 0.00313, -0.00313, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.1380005, 0.005479911999941578, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'messages', 'summing', 'fresh', 200, 0, 16, 1, 0, 1, 0, 1, 1, 0, 0, 0, 343, 190, 190, 27, 0, 0, 0.00298, 0, 0.00015299999999999992, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.1414597, 0.0003757609999865963, 6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'messages', 'summing', '', 200, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 294, 5, 0, 0, 0.00314, 0.00314, -0.00314, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.1443691, 0.005031271999996534, 7, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'responses', 'summing', 'fresh', 200, 0, 17, 1, 0, 1, 0, 1, 1, 0, 0, 0, 342, 190, 190, 27, 190, 0, 0.00127, 0, 0.000152, 0);
INSERT INTO public.ledger_calls VALUES (1798878425.1476, 0.00036251100004847103, 7, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 'responses', 'summing', '', 200, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 295, 5, 123, 0, 0.002043, 0.002043, -0.002043, 0);
INSERT INTO public.ledger_conversations VALUES (1, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्\u200dयो', '', 'shadowed', 1798878425.0508902, 1798878425.0607655, 60, 3, 0, 1, 0, 1, 1, 3, 0, 0, 111, 65, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994);
INSERT INTO public.ledger_conversations VALUES (2, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', '', 'miscounted', 1798878425.0635421, 1798878425.0635421, 872, 1, 0, 1, 0, 0, 0, 0, 0, 0, 872, 872, 1729, 17, 0, 0, 0.01797, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (3, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', '', 'miscounted', 1798878425.0921328, 1798878425.0921328, 872, 1, 0, 1, 0, 0, 0, 0, 0, 0, 872, 872, 1729, 17, 1729, 0, 0.002409, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (4, 'key-0d69a4bdf10902af88f8d42b4762600c', '', '山田\u3000花子', 'unpriced', 1798878425.0971093, 1798878425.0971093, 14, 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_conversations VALUES (5, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', '', 'summing', 1798878425.1041722, 1798878425.1328948, 341, 1, 1, 1, 0, 1, 1, 0, 0, 0, 341, 190, 483, 32, 0, 0, 0.00611, 0.00313, -0.002979, 0);
INSERT INTO public.ledger_conversations VALUES (6, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', '', 'summing', 1798878425.1380005, 1798878425.1414597, 343, 1, 1, 1, 0, 1, 1, 0, 0, 0, 343, 190, 484, 32, 0, 0, 0.0061200000000000004, 0.00314, -0.002987, 0);
INSERT INTO public.ledger_conversations VALUES (7, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', '', 'summing', 1798878425.1443691, 1798878425.1476, 342, 1, 1, 1, 0, 1, 1, 0, 0, 0, 342, 190, 485, 32, 313, 0, 0.003313, 0.002043, -0.001891, 0);
INSERT INTO public.ledger_held VALUES (2, 1798878430.2157974, 1798878427.6852763, 1798878427.6852763, 1, '\x91dc0017cb41dace2d36ebdb91cb3f4b0a78e6000000d9246b65792d3064363961346264663130393032616638386638643432623437363236303063a4696e6573a0d3cdb29170a14c31aa93cf37eeddad9fc8a92dd3f418e22372467821d3a6d6dd26b134e09cc0a463686174a5706c61696eccc8c2c253530000a084a5696e70757453a66f75747075741aaa63616368655f7265616400ab63616368655f777269746500c2cb3f5ea35935fc3b4f5394cb4024000000000000cb4044000000000000cb3ff0000000000000cb4024000000000000');
INSERT INTO public.ledger_histories VALUES (-8087216169821717893, 1798878425, 4, ' 4', 0, 14, 14, 0);
INSERT INTO public.ledger_histories VALUES (-8072982289316518280, 1798878425, 1, '', 0, 14, 14, 0);
INSERT INTO public.ledger_histories VALUES (-2505903115816501563, 1798878425, 1, '', 0, 37, 37, 0);
INSERT INTO public.ledger_histories VALUES (-2230802798707948707, 1798878425, 3, ' 2 3', 0, 872, 872, 0);
INSERT INTO public.ledger_histories VALUES (1511295383273148629, 1798878425, 4, '', 0, 0, 0, 0);
INSERT INTO public.ledger_histories VALUES (2219995247758847945, 1798878425, 1, ' 1', 0, 60, 14, 4);
INSERT INTO public.ledger_histories VALUES (-8137356352178282512, 1798878425, 7, ' 7', 0, 342, 190, 17);
INSERT INTO public.ledger_histories VALUES (-3535374174316187628, 1798878425, 5, ' 5', 0, 341, 190, 16);
INSERT INTO public.ledger_histories VALUES (-192241178795586024, 1798878425, 6, ' 6', 0, 343, 190, 16);
INSERT INTO public.ledger_periods VALUES (60, 1798878420, 'shadowed', 3, 0, 1, 0, 1, 1, 3, 0, 0, 111, 65, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994);
INSERT INTO public.ledger_periods VALUES (3600, 1798876800, 'shadowed', 3, 0, 1, 0, 1, 1, 3, 0, 0, 111, 65, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'shadowed', 3, 0, 1, 0, 1, 1, 3, 0, 0, 111, 65, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994);
INSERT INTO public.ledger_periods VALUES (60, 1798878420, 'miscounted', 2, 0, 2, 0, 0, 0, 0, 0, 0, 1744, 1744, 3458, 34, 1729, 0, 0.020379, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798876800, 'miscounted', 2, 0, 2, 0, 0, 0, 0, 0, 0, 1744, 1744, 3458, 34, 1729, 0, 0.020379, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'miscounted', 2, 0, 2, 0, 0, 0, 0, 0, 0, 1744, 1744, 3458, 34, 1729, 0, 0.020379, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (60, 1798878420, 'unpriced', 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798876800, 'unpriced', 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'unpriced', 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_periods VALUES (60, 1798878420, 'summing', 3, 3, 3, 0, 3, 3, 0, 0, 0, 1026, 570, 1452, 96, 313, 0, 0.015543000000000001, 0.008313, -0.007857, 0);
INSERT INTO public.ledger_periods VALUES (3600, 1798876800, 'summing', 3, 3, 3, 0, 3, 3, 0, 0, 0, 1026, 570, 1452, 96, 313, 0, 0.015543000000000001, 0.008313, -0.007857, 0);
INSERT INTO public.ledger_periods VALUES (86400, 1798848000, 'summing', 3, 3, 3, 0, 3, 3, 0, 0, 0, 1026, 570, 1452, 96, 313, 0, 0.015543000000000001, 0.008313, -0.007857, 0);
INSERT INTO public.ledger_receipts VALUES (9010474837124132557, 2, 1798878427.7169387);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'गर्\u200dयो', 3, 0, 1, 0, 1, 1, 3, 0, 0, 111, 65, 111, 69, 51, 0, 0.003411, 0, 0, 0.00012699999999999994);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'back\u0041slash\x1b', 2, 0, 2, 0, 0, 0, 0, 0, 0, 1744, 1744, 3458, 34, 1729, 0, 0.020379, 0, 0, 0);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', '', 1, 0, 1, 0, 0, 0, 0, 1, 1, 14, 14, 14, 17, 0, 0, 0, 0, 0, 0);
INSERT INTO public.ledger_user_days VALUES (1798848000, 'key-0d69a4bdf10902af88f8d42b4762600c', 'asha', 3, 3, 3, 0, 3, 3, 0, 0, 0, 1026, 570, 1452, 96, 313, 0, 0.015543000000000001, 0.008313, -0.007857, 0);
INSERT INTO public.summaries VALUES ('\x8b8dc1499427a9d5f3ecc5600d062d9c0fa491da52f29625a45b859a1490c460', 1798878425.134245, '\x5b61747461636865643a20696d6167655d');
INSERT INTO public.summaries VALUES ('\x7683bb1b2f503c9b5e006ee052bc671c887f17602cfb48966a1a3d5f64e12594', 1798878425.1421378, '\x5b61747461636865643a20696d6167655d');
INSERT INTO public.summaries VALUES ('\x15d89cd8543c2308d8b1da90f54d63402200bd6166816aab28d266eb53040006', 1798878425.1482375, '\x5b61747461636865643a20696d6167655d');
INSERT INTO public.trimproxy_schema VALUES (1);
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
ALTER TABLE ONLY public.summaries
    ADD CONSTRAINT summaries_pkey PRIMARY KEY (key);
CREATE INDEX ix_facts_tenant ON public.facts USING btree (tenant);
CREATE INDEX ix_learnt_revision ON public.learnt USING btree (revision);
CREATE INDEX ix_summaries_used ON public.summaries USING btree (used);
CREATE INDEX ledger_calls_by_conversation ON public.ledger_calls USING btree (conversation, at);
CREATE INDEX ledger_calls_by_time ON public.ledger_calls USING btree (at);
CREATE INDEX ledger_conversations_by_cost ON public.ledger_conversations USING btree (cost_usd, input_tokens);
CREATE INDEX ledger_conversations_by_time ON public.ledger_conversations USING btree (last_at);
