"""What `make docs` adds to MkDocs: the reference, made from the public names at run time.

| Module | Job |
|---|---|
| `catalogue` | Finds each public object once, with its other names |
| `pages` | Writes the reference's Markdown |
| `extension` | Hands the docstrings to mkdocstrings |
| `hooks` | Adds the pages to the site, and checks that every public name has an anchor |
"""
