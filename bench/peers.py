"""The other proxies and libraries, in their own environments under .cache/. Only installing them needs the network."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import yaml

from bench.conversations import MODEL
from bench.servers import BUDGET, KEY, ROOT, Launch

CLIFF_VERSION = "0.1.0"
LANGCHAIN_VERSION, LANGCHAIN_OPENAI_VERSION = "1.9.8", "1.8.11"
LITELLM_VERSION = "1.108.22"
LITELLM_BUNDLED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
LITELLM_OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_BUNDLED}  # Otherwise it fetches them.


def _installed(name: str, *requirements: str) -> Path:
    """The folder of its programs."""
    folder, wanted = ROOT / ".cache" / "peers" / name, "\n".join(requirements)
    receipt = folder / "installed.txt"
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {requirements[0]} into {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *requirements], check=True)
        receipt.write_text(wanted)
    return folder / "bin"


def cliffcompaction(folder: Path, port: int, upstream: str) -> Launch:
    speed_ups = "httptools==0.9.0", "sniffio==1.3.1", "uvloop==0.24.0"  # which it uses if they are there
    programs = _installed("cliffcompaction", f"cliffcompaction=={CLIFF_VERSION}", *speed_ups)
    upstreams = ["--openai-upstream", upstream, "--anthropic-upstream", upstream]
    return Launch([str(programs / "cliff"), "serve", "--port", str(port), "--threshold", str(BUDGET), *upstreams])


def litellm(folder: Path, port: int, upstream: str) -> Launch:
    programs = _installed("litellm", f"litellm[proxy]=={LITELLM_VERSION}")
    route = {"model": f"openai/{MODEL}", "api_base": f"{upstream}/v1", "api_key": KEY}
    settings = {
        "model_list": [{"model_name": MODEL, "litellm_params": route}],
        "litellm_settings": {"callbacks": "litellm_hook.trimmer"},
        "general_settings": {"master_key": KEY},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    keep_alive = "--keepalive_timeout", "600"  # or it closes connections that wait while the trimmer holds its loop
    shutil.copy(Path(__file__).with_name("litellm_hook.py"), folder)
    return Launch(
        [str(programs / "litellm"), "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port), *keep_alive],
        {"BUDGET": str(BUDGET)} | LITELLM_OFFLINE,
    )


def libraries() -> Path:
    """Returns a Python that has LangChain and LiteLLM."""
    langchain = f"langchain-core=={LANGCHAIN_VERSION}", f"langchain-openai=={LANGCHAIN_OPENAI_VERSION}"
    return _installed("libraries", *langchain, f"litellm=={LITELLM_VERSION}") / "python"
