package fleet

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

type leaseObject struct {
	Metadata struct {
		Name          string
		ManagedFields []struct {
			Time     kube.ClientTime
			FieldsV1 struct {
				Spec struct {
					RenewTime *struct{} `json:"f:renewTime"`
				} `json:"f:spec"`
			}
		}
	}
	Spec struct {
		RenewTime            kube.ClientTime
		LeaseDurationSeconds int32
	}
}

// heartbeat goes by the time at which the server stored the last renewal, where it has kept that. The time in the Lease
// itself is by the node's clock, and a node works with a clock that is some minutes off.
func (object leaseObject) heartbeat(now time.Time) heartbeat {
	lease := kube.Lease{RenewTime: object.Spec.RenewTime.Time, LeaseDurationSeconds: object.Spec.LeaseDurationSeconds}
	for _, entry := range object.Metadata.ManagedFields {
		if entry.FieldsV1.Spec.RenewTime != nil && !entry.Time.IsZero() {
			lease.RenewTime = entry.Time.Time
		}
	}
	return heartbeat{
		expired:  lease.Expired(now),
		at:       lease.RenewTime,
		duration: lease.Duration(),
		skew:     object.Spec.RenewTime.Sub(lease.RenewTime),
	}
}

func (c *client) listLeases(ctx context.Context, machines map[string]*machine) error {
	found := map[string]leaseObject{}
	now, err := listNamed(ctx, c, leasesPath, c.Names, func(object leaseObject) {
		if name := object.Metadata.Name; machines[name] != nil {
			found[name] = object
		}
	})
	for name, m := range machines {
		if object, ok := found[name]; ok {
			m.heartbeat = object.heartbeat(now)
		} else {
			m.heartbeat.missing = err == nil
		}
	}
	return err
}
