package controlplane

import "regexp"

// These patterns match lines in the logs of the static pods.
const (
	fatalLine = `^(F\d{4} |Error: |panic: |fatal error: |flag provided but|invalid value )|"command failed"|` +
		`"level":"(fatal|panic)"|^\S+ \S+ [CE] \| etcdmain: `
	certificateFails = `: Unauthorized\b|certificate has expired|tls: (expired|bad) certificate`
	keyMismatch      = `tls: private key (type )?does not match public key|tls: .* in key input`
	leaseLost        = `(?i)leaderelection lost`
	noEtcd           = `storage factory|storage backend`
	// etcd ends with one of these when it cannot use its data, or crashes in bbolt, which holds that data.
	dataIsLost = `(?:` + fatalLine + `).*(?:invalid database|crc mismatch|wal: |cannot use none as id|` +
		`has already been bootstrapped|Was the raft log corrupted)|go\.etcd\.io/bbolt\.`
	memberRemoved = `has been permanently removed`
	machineFails  = `(?i)no space left|permission denied|read-only file system|cannot allocate memory|out of memory`
	unknownCaller = `cluster ID mismatch|failed to find (remote peer|member \w+) in cluster`
	awaitsQuorum  = `failed to publish local member|publish error`
	// afterLogHeader has a line without the header of klog or of etcd as its group.
	afterLogHeader = `^(?:[IWEF]\d{4} [^\]]*\] |\S+ \S+ [A-Z] \| )?(?s)(.*)`
)

// An API server and a kubelet log these words when they reject a client.
const (
	rejectedClient = "Unable to authenticate the request"
	expiredClient  = "certificate has expired"
)

// cannotStart returns a pattern for the kubelet's errors about a static pod.
func cannotStart(p Pod) string {
	return `Error syncing pod.*kube-system\W+(name":")?` + p.Name + `-|` +
		`Error syncing pod.*"name":"` + p.Name + `-|Could not process manifest.*` + regexp.QuoteMeta(p.Manifest)
}
