#!/bin/sh
# Sets up llama.cpp, Ollama and SmolLM2-135M-Instruct in .cache/real-model/, for tests/real_model and bench.prompt_cache.
# Needs micromamba and python3. Finished steps are skipped, so it is safe to run again.
set -eu

scripts=$(cd "$(dirname "$0")" && pwd)
home=$(dirname "$scripts")/.cache/real-model
mkdir -p "$home"

# Takes a folder's name and a conda package.
install_into() {
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is needed to install $2: see https://mamba.readthedocs.io" >&2
        exit 1
    fi
    rm -rf "${home:?}/$1"
    micromamba create --quiet --yes --prefix "$home/$1" --override-channels --channel conda-forge "$2"
}

"$home/llama/bin/llama-server" --version >/dev/null 2>&1 || install_into llama llama.cpp=9222
"$home/ollama/bin/ollama" --help >/dev/null 2>&1 || install_into ollama 'ollama=0.24.0=cpu*'

if [ ! -f "$home/model.gguf" ]; then
    # The converter's libraries are no dependency of the project, so they get a throwaway environment.
    venv=$(mktemp -d)
    trap 'rm -rf "$venv"' EXIT
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check gguf==0.19.0 huggingface-hub safetensors
    "$venv/bin/python" "$scripts/real_model_gguf.py" "$home"
fi

echo "llama.cpp, Ollama and the model are ready in $home"
