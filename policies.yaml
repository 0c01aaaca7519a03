# Where each model is served, and how many prompt tokens it may be sent. Edits apply without a restart.
# `trimproxy check` tests this file, and docs/policies.md lists every key.

upstreams:                                        # each is passed the caller's own key
  openai: {url: "https://api.openai.com/v1"}
  anthropic: {url: "https://api.anthropic.com/v1"}
  local: {url: "http://127.0.0.1:8080/v1"}        # llama.cpp; Ollama is on 11434, LM Studio on 1234, vLLM on 8000

defaults:                                         # each model's entry is laid over this
  budget: auto                                    # the model's window less room to answer; or 8000, 32k, none

models:                                           # an exact name wins, then the first glob; any other model gets 404
  # gpt-5.4-mini: {upstream: openai, budget: 8000, summary: true}
  "gpt-oss*": {upstream: local}                   # ahead of gpt-*, which would send it to OpenAI
  "gpt-*": {upstream: openai}
  "chatgpt-*": {upstream: openai}
  "o[1-9]*": {upstream: openai}
  "text-embedding-[3a]*": {upstream: openai}
  "claude-*": {upstream: anthropic}
  "qwen*": {upstream: local}
  "llama*": {upstream: local}

  # On the built-in stub, which needs no key and no network. chars4 is characters / 4, plus 4 a message.
  # The prices, in dollars a million tokens, are made up.
  lab: {upstream: stub, tokenizer: chars4, budget: 45, price: {input: 2, output: 8}}
  lab-summary: {upstream: stub, tokenizer: chars4, budget: 90, summary: true, price: {input: 2, output: 8}}
