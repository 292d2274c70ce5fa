- id: directory-check
  name: directory check
  description: Report invalid agent profiles, broken chains and pasted secrets.
  entry: directory check
  language: python
  pass_filenames: false
  # pre-commit leaves deleted files out of its list, and deleting a base breaks its children.
  always_run: true
