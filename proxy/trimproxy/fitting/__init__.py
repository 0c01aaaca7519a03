"""Fits one request into a budget, in three plain steps. All are synchronous, and none touches the network or a store.

prompt = prompt_of(request, sizer)      what the request says, and the size of each message
plan = Plan(prompt, rules, budget)      what is kept, and how much room there is for blocks
result = write(plan, blocks)            the body to send, and the figures to report
"""
