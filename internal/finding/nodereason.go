package finding

// The reasons that doctor and nodes both give, and the gate never does.
const (
	KubeletNotRunning  Reason = "KubeletNotRunning"
	RuntimeNotReady    Reason = "RuntimeNotReady"
	NodeUnderPressure  Reason = "NodeUnderPressure"
	PodsCannotStart    Reason = "PodsCannotStart"
	KubeletUnreachable Reason = "KubeletUnreachable"
)
