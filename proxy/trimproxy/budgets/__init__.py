"""How many tokens a request may have: the policy's number, the model's window, and what replies have taught."""
