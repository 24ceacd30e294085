version: "2"
run:
  build-tags: [cluster, host, soak]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nilnesserr, nolintlint, unconvert]
  settings:
    errorlint:
      # io.EOF, bare errnos and our own sentinels are compared where they are never wrapped.
      comparison: false
    misspell:
      ignore-rules: [cancelled, signalled]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
