#!/usr/bin/env bash
# Installs the last commit outside the checkout in three ways, and has each serve `lab`: from a wheel, from a git URL,
# and by the Dockerfile's own steps, which need no Docker engine.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT
export XDG_DATA_HOME=$work/data PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1
cd "$work"

serves_lab() {
    local command=$1 host=$2
    shift 2
    "$command" serve --port 0 "$@" >log 2>&1 &
    server=$!
    for _ in $(seq 300); do grep -q 'Base URL' log && break || sleep 0.1; done
    local origin
    origin=$(grep -om1 'http://127[0-9.:]*' log) || { cat log; exit 1; }
    curl -fsS --noproxy '*' "$origin/v1/chat/completions" -H "host: $host" \
        -d '{"model": "lab", "messages": [{"role": "user", "content": "Hi"}]}' | grep -qi stub
    curl -fsS --noproxy '*' "$origin/healthz" "$origin/trim/" >/dev/null
    kill "$server"
    wait "$server" || true
    server=
    echo "ok: $command"
}

git clone --quiet "$source" clone
python3 -m venv wheel
wheel/bin/pip wheel --no-deps --wheel-dir dist ./clone
wheel/bin/pip install --constraint clone/requirements.lock dist/*.whl
serves_lab wheel/bin/trimproxy localhost

python3 -m venv git
git/bin/pip install --constraint clone/requirements.lock "git+file://$source"
serves_lab git/bin/trimproxy localhost

mkdir context
(cd clone && cp -r $(sed -n 's/^!//p' .dockerignore) ../context)
steps=$(sed -n '/^RUN python/,/[^\\]$/p' clone/Dockerfile | sed "s/^RUN python/python3/; s|/opt/trimproxy|$work/image|g")
(cd context && sh -ec "$steps")
serves_lab image/bin/trimproxy any.example --host 0.0.0.0
