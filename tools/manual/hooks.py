"""MkDocs calls these. They add the README and the reference to the site, and check the result."""

import functools
import logging
import re
from pathlib import Path

from mkdocs.structure.files import File

from tools.generate import ROOT, public_api
from tools.manual.pages import reference

_log = logging.getLogger("mkdocs.hooks")
_reference = functools.cache(reference)


def on_config(config):
    navigation, _ = _reference()
    next(each["Reference"] for each in config.nav if "Reference" in each).extend(navigation)


def on_files(files, config):
    home = (ROOT / "README.md").read_text("utf-8")
    copies = {
        "index.md": home.replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.txt)"),
        "LICENSE.txt": (ROOT / "LICENSE").read_text("utf-8"),
    }
    for path, text in (copies | _reference()[1]).items():
        files.append(File.generated(config, path, content=text))


def on_post_build(config):
    pages = (page.read_text("utf-8") for page in Path(config.site_dir).rglob("*.html"))
    anchors = {name for page in pages for name in re.findall(r' id="(mx\.[\w.]+)"', page)}
    for line in public_api().splitlines():
        if (name := line.partition("(")[0]) not in anchors:
            _log.warning("The public name %s has no entry in the reference.", name)
