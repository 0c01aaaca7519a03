"""Follows the live branch of a conversation that is saved as a tree."""

from collections.abc import Mapping

from trimproxy.json_values import Json, as_string


def live_branch(nodes: Mapping[str, Json], leaf: object, parent_field: str) -> list[Json]:
    """Gives the nodes from the root down to the leaf. Where no such leaf is saved, the last one stands for it."""
    at = as_string(leaf)
    if at not in nodes:
        parents = {as_string(node.get(parent_field)) for node in nodes.values()}
        at = next((key for key in reversed(list(nodes)) if key not in parents), "")
    branch: dict[str, Json] = {}
    while at in nodes and at not in branch:  # a damaged file may have a loop
        branch[at] = nodes[at]
        at = as_string(nodes[at].get(parent_field))
    return list(reversed(branch.values()))
