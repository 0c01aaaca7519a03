"""An agent that counts a shop's stock: python3 agent.py MODEL [--show].

A model can act only on its prompt. So can this agent: at each step it trims its history as the proxy would, and
decides by a fixed rule from what is left. `--show` prints what the cut added to its last prompt.
"""

import json
import sys

import trimproxy

SHELVES = 12
TASK = f"Count the jars on shelves 1 to {SHELVES}, then say DONE."
MOST_STEPS = 30


def look_at(shelf):
    """The agent's one tool. Its output is long, as tools' output is."""
    return "\n".join(f"Row {row}: {(shelf * row) % 9 + 1} jars of jam, labels to the front" for row in range(1, 46))


def decide(prompt):
    """Returns the next shelf to count, or else the agent's last words."""
    seen = json.dumps(prompt)
    if TASK not in seen:
        return "What would you like me to do?"
    return next((shelf for shelf in range(1, SHELVES + 1) if f"shelf-{shelf:02}" not in seen), "DONE")


def main(model, show=False):
    trimmer, counted = trimproxy.Trimmer("policies.yaml"), []
    history = [{"role": "system", "content": "You keep the stock of a shop."}, {"role": "user", "content": TASK}]
    while len(counted) < MOST_STEPS:
        prompt = trimmer.trim({"model": model, "messages": history}).messages
        if isinstance(action := decide(prompt), str):
            break
        counted.append(action)
        history.append({"role": "assistant", "content": f"```\nlook shelf-{action:02}\n```"})
        history.append({"role": "user", "content": f"Observation:\n{look_at(action)}"})
    else:
        action = "(stopped)"
    if show:
        print(prompt[1]["content"].partition("\n\nObservation:")[0])
    else:
        print(f"Counted {' '.join(map(str, counted))}\nAgent: {action}")


if __name__ == "__main__":
    main(sys.argv[1], "--show" in sys.argv) if len(sys.argv) > 1 else sys.exit(__doc__)
