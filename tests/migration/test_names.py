"""MXNet's public names are here, or else on the migration page."""

import fnmatch
import json
import re
from pathlib import Path

from tests.support import processes

PAGE = Path(__file__).parents[2] / "docs/migration.md"


def test_nine_in_ten_exist_and_the_page_lists_the_rest():
    code = "import json; from tools.ecosystem import names; print(json.dumps(names.walk()))"
    found = json.loads(processes.run(code).stdout)
    absent = [(path, name) for path, (_, names) in found.items() for name in names]
    assert len(absent) <= 0.1 * sum(count for count, _ in found.values())

    patterns = re.findall("`(.+?)`", PAGE.read_text("utf-8").partition("## What is absent")[2])

    def is_listed(path, name):
        spellings = name, name.partition(".")[0], *(path.split(".", n)[-1] for n in range(1, 5))
        return any(fnmatch.fnmatchcase(x, pattern) for x in spellings for pattern in patterns)

    assert [each for each in absent if not is_listed(*each)] == []
