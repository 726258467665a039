version: "2"
run:
  build-tags: [browser, live, long]
linters:
  enable: [bodyclose, errorlint, gocritic, misspell, modernize, nilerr, nolintlint, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
