# The labs' models. All are on the built-in stub, at made-up prices in dollars a million tokens.
store: labs.sqlite                   # beside this file, so that the labs stay out of your own ledger

defaults:
  upstream: stub
  tokenizer: chars4
  price: {input: 10, output: 30, cache_read: 1}

models:
  # Lab 1
  lab: {budget: 45}

  # Lab 2
  full: {budget: none}
  window: {budget: none, max_turns: 4}
  summarised: {budget: none, max_turns: 6, keep_turns: 3, summary: true}

  # Lab 3
  forgetful: {budget: 250}
  with-summary: {budget: 250, summary: true}
  with-recall: {budget: 250, recall: 0.4}
  with-facts: {budget: 250, facts: true}

  # Lab 4
  sliding: {budget: 200, step: 0}
  stepped: {budget: 200, step: 0.5}

  # Lab 5
  plain: {budget: 2500, summary: false, keep_first: false}
  task-only: {budget: 2500, summary: false}
  default: {budget: 2500}
