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
description: Waits until the API server accepts the kubelet's credential
rpm:
  # The default is the builder's host name, which would differ between builds.
  buildhost: localhost
contents:
  - src: kubelet-ready
    dst: /usr/bin/kubelet-ready
  - src: deploy/systemd/*.service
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
