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
    # Imports run one way: cli -> probe -> doctor -> its subjects -> credential -> kube -> report, and cli -> fleet.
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
          files:
            - "$all"
            - "!**/probe/diagnose.go"
            - "!**/internal/cli/flags.go"
            - "!**/internal/{doctor,testkit}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubelet-ready/kubelet-ready/internal/doctor
              desc: the gate calls nothing of doctor's
        credential:
          files: ["$all", "!**/probe/*.go", "!**/internal/{credential,doctor,health,testkit}/**", "!$test"]
          deny:
            - pkg: github.com/kubelet-ready/kubelet-ready/internal/credential
              desc: nodes and the screens do not depend on a kubelet's files
        report:
          files: ["**/internal/report/**", "!$test"]
          allow: [$gostd, k8s.io/apimachinery, github.com/kubelet-ready/kubelet-ready/internal/report]
        judges:
          files: ["**/probe/*.go", "**/internal/doctor/**", "!$test"]
          deny:
            - pkg: net/http
              desc: requests belong in kube and runtime
            - pkg: os/exec
              desc: programs are run by host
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
