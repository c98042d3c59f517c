package pods

// These are containerd's words, in its log and in its answers. The first two are patterns.
const (
	runtimeCrashed = `^containerd: |level=fatal|^panic: `
	criDidNotLoad  = `failed to load plugin.*\.cri`
	runtimeStarts  = `msg="starting containerd"`
	stillLoading   = "not initialized yet"
	noCNIConfig    = "no network config found"
)

// pluginLacksStatus matches the answers of CNI plugins that do not know the command STATUS.
const pluginLacksStatus = `missing containerID|unknown CNI_COMMAND|incompatible CNI version`

// needsCRIv1 is in the error of a kubelet whose runtime is too old.
const needsCRIv1 = "runtime.v1."

// These are parts of a sandbox's error, as the kubelet logs it.
const (
	wrongCgroupDriver = "expected cgroupsPath to be of format"
	noCNIPlugin       = "failed to find plugin"
)

// These patterns tell at which stage a sandbox has failed, in the words of containerd, CRI-O and cri-dockerd.
// They match only the start of an error, which no pod can write.
const (
	notConnected = `^connection error: `
	// nameReserved is the error of each try while the runtime still works on an earlier one of the same pod.
	nameReserved = `^failed to reserve sandbox name`
	// imageStage has the sandbox image as its group.
	imageStage   = `^(?:failed to start sandbox: )?failed (?:to get sandbox|to pull|pulling) image "([\w.:/@-]+)"`
	networkStage = `^\[?(?:failed to setup network for sandbox|failed to create pod network sandbox|` +
		`failed to set up sandbox container network)`
)

// repairs holds the advice for the errors of a plain pod. It has no command, since only a log line speaks for it.
var repairs = []struct{ pattern, advice string }{
	{`no IP addresses available`,
		"the node has no IP address left for a pod: give it a larger pod CIDR, or free those that no sandbox holds, " +
			"which host-local keeps as files in /var/lib/cni/networks or its dataDir"},
	{`already has an IP address`,
		"that bridge is left from another pod network: drain the node, and delete the bridge with ip link delete"},
	{`incompatible CNI version`,
		"upgrade the CNI plugins, or set cniVersion in the CNI configuration to one that they support"},
	{`connection is unauthorized`,
		"the network plugin's token has expired: delete its pod on this node, so that a new one writes another"},
	{nameReserved,
		"an earlier try of that sandbox has not ended, as when the network plugin or the runtime's disk hangs: " +
			"find that try in the container runtime's log, and repair what it waits for"},
	{`failed to locate iptables`, "install iptables"},
	{`exec format error`, "replace that binary with one that was built for this machine's architecture"},
	{`runc did not terminate successfully: exit status 127`,
		"run runc --version, and reinstall runc and its libraries if that fails"},
	{`too many open files`,
		"raise LimitNOFILE in the container runtime's unit or, for an error of inotify, fs.inotify.max_user_instances"},
	{`disk quota exceeded`, "raise that quota or, for an error of a keyring, kernel.keys.maxkeys and maxbytes"},
	{`failed to stat parent|content digest \S+ not found`,
		"parts of the runtime's images are gone, and it fetches no image that it still lists: drain the node, stop " +
			"the kubelet, run crictl rmp -fa and crictl rmi -a, and restart the runtime; then import any images that it " +
			"cannot pull, start the kubelet, and uncordon the node"},
}
