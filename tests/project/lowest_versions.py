"""Prints each dependency that has a lowest version, pinned to it."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = (line for lines in project["optional-dependencies"].values() for line in lines)
    for line in (*project["dependencies"], *extras):
        if ">=" in line:
            print(re.sub(r"\[.*\]", "", line).replace(">=", "==", 1))
