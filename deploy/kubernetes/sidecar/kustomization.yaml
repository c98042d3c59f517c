apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemonset.yaml
images:
  # Name your own copy of the image here.
  - name: localhost/kubelet-ready
    newName: localhost/kubelet-ready
    newTag: dev
