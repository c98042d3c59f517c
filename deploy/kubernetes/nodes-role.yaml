# The least permissions with which "kubelet-ready nodes" gives its answers. None of them writes. See docs/nodes.md.
# It allows logs in one namespace alone, since a log can hold secrets. Most nodes run a pod there.
#
# The permissions go to the group node-doctors. Put your own group or user in its place.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-ready-nodes
rules:
  - apiGroups: [""]
    resources: [nodes, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-ready-nodes
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-ready-leaders
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-scheduler, kube-controller-manager]
    verbs: [get]
---
# This one is for the chart's pods, and belongs in their namespace. It allows any pod's log there, and a GET to any
# of their ports.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-ready-nodes
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log, pods/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubelet-ready-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubelet-ready-nodes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-doctors}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-ready-nodes
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-ready-nodes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-doctors}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-ready-nodes
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-ready-nodes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-doctors}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-ready-leaders
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-ready-leaders}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-doctors}
