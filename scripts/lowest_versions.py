"""Print every dependency, with those of the extras, pinned to the lowest version that it allows."""

import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"


def main():
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in group:
            print(requirement.replace(">=", "=="))


if __name__ == "__main__":
    main()
