#!/bin/sh
# Sets up llama.cpp, Ollama and SmolLM2-135M-Instruct in .cache/real-model/, for tests/real_model and bench.prompt_cache.
# Needs micromamba and python3. Finished steps are skipped, so it is safe to run again.
#
# To set up another SmolLM2 model, name it. It gets a folder of its own, here .cache/real-model/SmolLM2-360M-Instruct/:
#     scripts/real_model.sh HuggingFaceTB/SmolLM2-360M-Instruct
set -eu

scripts=$(cd "$(dirname "$0")" && pwd)
home=$(dirname "$scripts")/.cache/real-model
model=${1:-HuggingFaceTB/SmolLM2-135M-Instruct}
folder=$home${1:+/$(basename "$model")}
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

if [ ! -f "$folder/model.gguf" ]; then
    # The converter's libraries are no dependency of the project, so they get a throwaway environment.
    venv=$(mktemp -d)
    trap 'rm -rf "$venv"' EXIT
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check gguf==0.19.0 huggingface-hub safetensors
    "$venv/bin/python" "$scripts/real_model_gguf.py" "$model" "$folder"
fi

echo "llama.cpp and Ollama are ready in $home, and the model is $folder/model.gguf"
