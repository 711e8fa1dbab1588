site_name: ndgrad
site_description: MXNet's NDArray framework on NumPy, SciPy, Numba and CuPy
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md # the README
  - Guides:
      - tutorial.md
      - sparse.md
      - compiling.md
      - migration.md
      - deploying.md
      - distributed.md
      - gpu.md
      - custom-operators.md
  - Topics:
      - autograd.md
      - optimizers.md
      - numpy.md
      - data.md
      - images.md
      - detection.md
      - precision.md
      - graphs.md
      - utilities.md
      - performance.md
      - formats.md
      - upgrading.md
      - architecture.md
  - Reference: # tools/manual/hooks.py adds the rest
      - reference.md

theme:
  name: material
  font: false # they would come from Google
  features: [navigation.tabs, navigation.prune, navigation.top, content.code.copy, toc.follow]
extra_css: [style.css]

markdown_extensions:
  - admonition
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

hooks: [tools/manual/hooks.py]

plugins:
  - search:
      separator: '[\s\-.,:()\[\]=]+'
  - autorefs # listed so that it also links to headings
  - mkdocstrings:
      enable_inventory: false
      handlers:
        python:
          paths: [tools/manual]
          options:
            extensions: [tools.manual.extension]
            show_root_toc_entry: false
            show_source: false
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              warn_missing_types: false
