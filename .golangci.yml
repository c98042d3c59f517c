version: "2"
run:
  build-tags: [e2e, mutants]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - modernize
    - nilerr
    - noctx
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    # Imports run one way: cli -> probe -> doctor -> credential -> advice -> finding, and cli -> fleet.
    depguard:
      rules:
        probe:
          files:
            - "**/internal/**"
            - "**/kubeconfig/*.go"
            - "**/watcher/*.go"
            - "!**/internal/{cli,screen,health,testkit}/**"
            - "!**/test/e2e/**"
            - "!$test"
          deny:
            - pkg: github.com/kubelet-ready/kubelet-ready/probe
              desc: nothing below probe imports it
        doctor:
          files: ["$all", "!**/probe/diagnose.go", "!$test"]
          deny:
            - pkg: github.com/kubelet-ready/kubelet-ready/internal/doctor
              desc: the gate does not know doctor, which only probe.Diagnose calls
        credential:
          files: ["$all", "!**/probe/*.go", "!**/internal/doctor/*.go", "!$test"]
          deny:
            - pkg: github.com/kubelet-ready/kubelet-ready/internal/credential
              desc: only probe and doctor use credential
        advice:
          files: ["$all", "!**/internal/{credential,doctor,fleet,health,noderules}/*.go", "!$test"]
          deny:
            - pkg: github.com/kubelet-ready/kubelet-ready/internal/advice
              desc: steps are chosen where a fault is found
        finding:
          files: ["**/internal/finding/*.go", "!$test"]
          deny:
            - pkg: github.com/kubelet-ready/kubelet-ready
              desc: finding is at the bottom
        judges:
          files: ["**/probe/*.go", "**/internal/{credential,doctor,advice}/*.go", "!$test"]
          deny:
            - pkg: net/http
              desc: requests belong in apiserver
            - pkg: os/exec
              desc: programs are run by subprocess
    lll:
      line-length: 120
    misspell:
      ignore-rules: [cancelled]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kubelet-ready/kubelet-ready]
