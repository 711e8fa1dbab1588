"""Print a program's results as JSON: `python record.py NAME`.

Run by MXNet 1.9.1, this wrote `../recorded/NAME.json`. The tests use `python -m ndgrad run`.
"""

import importlib
import json
import sys

print(json.dumps(importlib.import_module(sys.argv[1]).results(), separators=(",", ":")))
