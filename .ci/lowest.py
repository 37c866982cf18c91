"""Print pip constraints that pin each dependency at its declared lower bound, but for those named."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
optional = project["optional-dependencies"]
extras = [names for extra, names in optional.items() if extra not in ("test", "dev")]
for requirement in sum(extras, project["dependencies"]):
    if (bound := re.match(r"([\w.-]+).*?>=([\w.]+)", requirement)) and bound[1] not in sys.argv[1:]:
        print(f"{bound[1]}=={bound[2]}")
if "lightning" not in sys.argv[1:]:
    print("jsonargparse<4.38")  # later releases dropped names that the oldest LightningCLI imports
