package cli

const usage = `kubelet-ready says whether a Kubernetes node and its kubelet's credential work, and why not.
It only looks: it changes no file, and stores nothing in the cluster.

Usage:
  kubelet-ready doctor [FLAGS]                 does this node work? name the cause and the repair
  kubelet-ready check [FLAGS]                  check the credential once, and explain
  kubelet-ready wait [FLAGS] [-- COMMAND...]   wait until the credential works; then exit, or run COMMAND
  kubelet-ready serve [FLAGS]                  keep checking it; serve /readyz, /status and /metrics
  kubelet-ready version
  kubelet-ready help

Examples:
  sudo kubelet-ready doctor
  kubelet-ready wait --require=node -- sh -c 'kubectl annotate node "$NODE_NAME" joined=yes'
  kubelet-ready serve --host-root=/host --node-name=worker-1

Flags:
  --kubeconfig FILE            (default: the kubelet's own, or the first known location)
  --cert-dir DIR               the pki directory (default: the kubelet's own)
  --bootstrap-kubeconfig FILE  read only to explain a missing or expired certificate
  --host-root DIR              where the node's root is mounted; all paths lie inside (default /)
  --node-name NAME             the server must see system:node:NAME
  --offline                    check the files alone
  --require CHECKS             also require node, heartbeat, node-ready or serving-certificate
  --strict                     fail on any warning
  --request-timeout TIME       for one attempt, a credential plugin included (default 10s)
  --log-format FORMAT          text or json, on standard error (default text)
  --log-level LEVEL            debug, info, warn or error (default info)

  doctor --output FORMAT       text, json or line (default text)
  check --output FORMAT        the same
  wait --timeout TIME          0 is for ever (default 5m; 60s if $MAINPID is set)
  wait --output json           print the last report on standard output
  serve --listen ADDRESS       (default 127.0.0.1:10281)
  serve --interval TIME        how often a ready credential is tried again (default 1m)
  serve --exit-after TIME      exit 1 after this long without a usable credential

Each flag has an environment variable, such as KUBELET_READY_HOST_ROOT. The flag wins.
COMMAND gets KUBECONFIG and, where it is known, NODE_NAME.

Exit status:
  0 ready   1 not ready, or gave up   2 bad usage   3 doctor cannot tell   124 timed out
  126, 127 COMMAND cannot be run, or was not found   128+N signal N
`
