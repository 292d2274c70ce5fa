site_name: Agent Directory
site_description: Write an AI agent's profile once, and serve it to any harness.
strict: true
use_directory_urls: false
hooks: [scripts/docs_hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - attr_list
  - md_in_html
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            inherited_members: true
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - tutorial.md
  - Guides:
      - editor.md
      - lsp.md
      - adopt.md
      - import.md
      - export.md
      - check.md
      - git.md
      - releases.md
      - python.md
      - clients.md
      - frameworks.md
      - mcp.md
      - iii.md
      - webhooks.md
      - runs.md
      - evals.md
      - policies.md
      - company-bases.md
      - bundles.md
      - plugins.md
      - deploy.md
      - access.md
      - proposals.md
      - forge.md
      - audit.md
      - from-arh.md
  - Reference:
      - profiles.md
      - skills.md
      - sources.md
      - cli.md
      - http.md
      - search.md
      - harnesses.md
      - policy-rules.md
      - shell-patterns.md
      - transcripts.md
      - promises.md
      - reference/commands.md
      - reference/python-api.md
      - reference/routes.md
  - About:
      - performance.md
      - alternatives.md
      - architecture.md
      - SECURITY.md
      - CONTRIBUTING.md
      - CHANGELOG.md
