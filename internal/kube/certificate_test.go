package kube_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

func TestAuthorityOfABundleIsTheOneInUse(t *testing.T) {
	root := testca.New("root")
	old, next := root.IntermediateUntil("kubernetes", time.Hour), root.IntermediateUntil("kubernetes", 100*time.Hour)
	bundle := slices.Concat(old.Cert, next.Cert)
	if got := kube.Authority(bundle, old.Issue(testca.Node("a")).Leaf); !got.Equal(old.Leaf) {
		t.Errorf("with a certificate of the old CA, got the one that ends at %s", got.NotAfter)
	}
	if got := kube.Authority(bundle, nil); !got.Equal(next.Leaf) {
		t.Errorf("without a certificate, got the one that ends at %s", got.NotAfter)
	}
	if kube.Succeeds(next.Cert, old.Leaf, time.Now()) {
		t.Error("a CA with another key was taken for the same one, signed again")
	}
}
