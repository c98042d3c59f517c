package kubeconfig

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
)

// datedPrefix begins the name of each certificate in the kubelet's store.
const datedPrefix = "kubelet-client-2"

// maxSpares bounds the reads in a directory of many old certificates.
const maxSpares = 8

// storeDir returns the directory of the rotating link that k goes through.
func (k *KeyPair) storeDir() Path {
	if k == nil {
		return ""
	}
	for _, hop := range append([]Path{k.CertPath}, k.hops...) {
		if hop.Base() == distro.ClientLink {
			return hop.Dir()
		}
	}
	return ""
}

func (p *pass) readCertDir() {
	p.Store = p.store()
	if p.Store != nil {
		p.record(p.Store.CertPEM)
	}
	// The directory can be large, so it is listed only when the link has failed.
	c := p.Client
	namesLink := c.storeDir() == p.CertDir && (p.Store == nil || p.Store == c)
	if namesLink && (c.Err != nil || time.Now().After(c.Leaf.NotAfter)) {
		p.Spare = p.spare()
	}
	if p.loader.Serving {
		p.Serving = p.combined("serving", p.CertDir.Join(distro.ServingLink))
		p.record(p.Serving.CertPEM)
	}
}

func (p *pass) combined(role string, path Path) *KeyPair {
	return p.keyPair(role, source{path: path}, source{path: path})
}

func (p *pass) store() *KeyPair {
	store := p.Client
	if link := p.CertDir.Join(distro.ClientLink); store == nil || store.CertPath != link || store.KeyPath != link {
		store = p.combined("store", link)
	}
	switch {
	case len(store.hops) == 0 || errors.Is(store.Err, ErrCertificateMissing):
		return nil
	case p.Client == nil || (p.Client.Err != nil && store.Err == nil): // The client-key may be wrong.
	case slices.Contains(p.Client.hops, store.hops[0]):
		return p.Client // The kubeconfig may reach the same file by another name.
	}
	return store
}

// spare relies on the dates in the files' names, which sort by age.
func (p *pass) spare() *KeyPair {
	var newest []string
	p.files.List(p.CertDir, func(name string) {
		if strings.HasPrefix(name, datedPrefix) && strings.HasSuffix(name, ".pem") {
			i, _ := slices.BinarySearch(newest, name)
			newest = slices.Insert(newest, i, name)
			newest = newest[max(0, len(newest)-maxSpares):]
		}
	})
	for _, name := range slices.Backward(newest) {
		if pair := p.combined("spare", p.CertDir.Join(name)); pair.Err == nil {
			return pair
		}
	}
	return nil
}
