apiVersion: v2
name: kubelet-ready
description: A pod on each node that is Ready while the kubelet's credential works
type: application
version: 0.1.0
appVersion: dev
