package kubelet

// These patterns, for ExitMayMatch, match a kubelet's last error if that may be about the subject in their names.
const (
	CredentialErrors = `cert|kubeconfig|bootstrap|key|client`
	DiskErrors       = `no space left|read-only file|input/output`
	RuntimeErrors    = `runtime|containerd (exited|startup)|\bCRI\b|\.sock`
)

// These patterns match a kubelet's last error, and say which fact of the host to read. Their group is the port or the
// flag.
const (
	swapIsOn        = `(?i)running with swap on`
	refusesCgroupV1 = `not run on a host using cgroup v1`
	portIsTaken     = `:(\d+): bind: address already in use`
	badFlag         = `(?:unknown flag: |invalid argument .* for \W*)(--[\w-]+)`
)

// These are the API server's and etcd's words, which a kubelet passes on when it cannot write its Node or its Lease.
const (
	deniedByPolicy  = "ValidatingAdmissionPolicy"
	deniedByWebhook = "admission webhook"
	webhookIsDown   = "failed calling webhook"
	etcdIsFull      = "etcdserver: mvcc: database space exceeded"
	etcdError       = "etcdserver: "
)
