version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert]
  settings:
    errcheck:
      exclude-functions: ["(*github.com/shmrma/shmrma/comm.Comm).Free"] # it is deferred, as Close is
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
