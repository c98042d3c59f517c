# hack/release runs nfpm with this file, in a directory laid out as an archive.
#
# There are no install scripts, and the drop-ins go where systemd does not
# look: installing the package must change nothing about the kubelet.
name: kubelet-ready
version: ${VERSION}
arch: ${ARCH}
platform: linux
section: admin
maintainer: ${MAINTAINER}
description: Says whether a Kubernetes node and its kubelet's credential work, and why not
rpm:
  # The default is the builder's host name, which would differ between builds.
  buildhost: localhost
contents:
  - src: kubelet-ready
    dst: /usr/bin/kubelet-ready
  - src: deploy/systemd/*.service
    dst: /usr/lib/systemd/system/
  - src: deploy/systemd/*.timer
    dst: /usr/lib/systemd/system/
  - src: deploy/systemd/*.preset
    dst: /usr/lib/systemd/system-preset/
  - dst: /usr/share/kubelet-ready
    type: dir
  - src: deploy
    dst: /usr/share/kubelet-ready/deploy
    type: tree
  - src: docs
    dst: /usr/share/kubelet-ready/docs
    type: tree
  - src: README.md
    dst: /usr/share/kubelet-ready/README.md
  - src: CHANGELOG.md
    dst: /usr/share/kubelet-ready/CHANGELOG.md
  - src: NOTICES
    dst: /usr/share/kubelet-ready/NOTICES
  - src: kubelet-ready.1.gz
    dst: /usr/share/man/man1/kubelet-ready.1.gz
  - src: completions/bash
    dst: /usr/share/bash-completion/completions/kubelet-ready
  - src: completions/fish
    dst: /usr/share/fish/vendor_completions.d/kubelet-ready.fish
  - src: completions/zsh
    dst: /usr/share/zsh/vendor-completions/_kubelet-ready
    packager: deb
  - src: completions/zsh
    dst: /usr/share/zsh/site-functions/_kubelet-ready
    packager: rpm
