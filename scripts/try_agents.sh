#!/bin/sh
# Runs real agents under `trimproxy run` against the stub, with no network but loopback. Needs Linux and tmux.
# Usage: scripts/try_agents.sh FOLDER [PYTEST OPTIONS]. Any agent that FOLDER lacks is first installed there.
set -eu

mkdir -p "${1:?Name a folder, outside the checkout, to install the agents in.}"
TRIMPROXY_AGENTS=$(realpath "$1")
export TRIMPROXY_AGENTS
shift
cd "$(dirname "$0")/.."

for package in @anthropic-ai/claude-code @openai/codex opencode-ai; do
    [ -d "$TRIMPROXY_AGENTS/node_modules/$package" ] ||
        npm install --prefix "$TRIMPROXY_AGENTS" --ignore-scripts "$package"
done

# aider pins all that it needs, so each Python agent has an environment of its own.
install_from_pypi() {
    [ -x "$TRIMPROXY_AGENTS/$1/bin/$1" ] && return
    .venv/bin/python -m venv "$TRIMPROXY_AGENTS/$1"
    "$TRIMPROXY_AGENTS/$1/bin/pip" install --quiet --no-compile "$2"
}
install_from_pypi aider aider-chat
install_from_pypi smolagent "smolagents[openai]"

# Inside the namespace, pytest could not clean up its usual folder, where PostgreSQL leaves files of its own user.
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
    .venv/bin/pytest tests/clients/test_agents.py --basetemp "$TRIMPROXY_AGENTS/runs" "$@"
