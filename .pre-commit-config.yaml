# The hooks use the tools that `make lint` installs, so they agree with CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and mypy
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
