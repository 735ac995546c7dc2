"""Print what the product and its tests need, for an environment that pip cannot run in.

With --lowest, print the product's requirements instead, each pinned to its lowest version.
"""

import re
import sys
from pathlib import Path

import tomllib

text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
project = tomllib.loads(text)["project"]
extras = project["optional-dependencies"]
own, *tools = extras["test"]
tested_extras = own.partition("[")[2].rstrip("]").split(",")
requirements = project["dependencies"] + [x for name in tested_extras for x in extras[name]]
if "--lowest" in sys.argv:
    floors = (re.match(r"([\w-]+)>=([\d.]+)", x) for x in requirements)
    print(*(f"{floor[1]}=={floor[2]}" for floor in floors if floor), sep="\n")
else:
    print(*requirements, *tools, sep="\n")
