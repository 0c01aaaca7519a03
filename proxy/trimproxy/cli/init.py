"""`trimproxy init`"""

from pathlib import Path
from typing import Annotated

import typer

from trimproxy.refusal import SetupError


def init(file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("policies.yaml")) -> None:
    """Write a commented policy file to start from."""
    from trimproxy.policy.loading import FILE_NAME, shipped_file

    file = file / FILE_NAME if file.is_dir() else file
    try:
        with file.open("xb") as new:
            new.write(shipped_file().read_bytes())
    except FileExistsError:
        raise SetupError(f"{file} exists already, and is left as it is. Name another file.") from None
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}. Name a file in a writable folder.") from None
    print(f"Wrote {file}. Edit it, then run `trimproxy check` and `trimproxy serve`.")
