// Package standincri is a container runtime that runs nothing. It answers through gRPC and the types of
// k8s.io/cri-api, so it shares no code with the product's client.
package standincri

import (
	"context"
	"errors"
	"net"
	"testing"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/labels"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Runtime gives the answers. Do not change it once it serves.
type Runtime struct {
	api.UnimplementedRuntimeServiceServer
	api.UnimplementedImageServiceServer

	// NoCRI leaves a gRPC server without the CRI, and OldAPI serves it as v1alpha2.
	NoCRI, OldAPI bool
	// Hangs keeps Version from answering, and Err is what it then or otherwise returns.
	Hangs bool
	Err   error

	Conditions []*api.RuntimeCondition
	// Info is that of a verbose status.
	Info      map[string]string
	Sandboxes []*api.PodSandbox
	// Addresses holds those of the sandboxes, by their IDs.
	Addresses map[string]string
	Images    map[string]bool
	ImageDir  string
	// Containers holds the status of each, from which their list is made too.
	Containers []*api.ContainerStatus
}

// Serve answers at a new socket until the test ends.
func (r *Runtime) Serve(tb testing.TB, socket string) {
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "unix", socket)
	if err != nil {
		tb.Fatal(err)
	}
	server := grpc.NewServer()
	switch {
	case r.OldAPI:
		old := api.RuntimeService_ServiceDesc
		old.ServiceName = "runtime.v1alpha2.RuntimeService"
		server.RegisterService(&old, r)
	case !r.NoCRI:
		api.RegisterRuntimeServiceServer(server, r)
		api.RegisterImageServiceServer(server, r)
	}
	go func() { _ = server.Serve(listener) }()
	tb.Cleanup(server.Stop)
}

// Version is a call of the CRI.
func (r *Runtime) Version(ctx context.Context, _ *api.VersionRequest) (*api.VersionResponse, error) {
	if r.Hangs {
		<-ctx.Done()
	}
	return &api.VersionResponse{Version: "0.1.0", RuntimeName: "containerd", RuntimeVersion: "v1.7.0"}, r.Err
}

// Status is a call of the CRI.
func (r *Runtime) Status(_ context.Context, request *api.StatusRequest) (*api.StatusResponse, error) {
	response := &api.StatusResponse{Status: &api.RuntimeStatus{Conditions: r.Conditions}}
	if request.GetVerbose() {
		response.Info = r.Info
	}
	return response, nil
}

// ListPodSandbox is a call of the CRI.
func (r *Runtime) ListPodSandbox(context.Context, *api.ListPodSandboxRequest) (*api.ListPodSandboxResponse, error) {
	return &api.ListPodSandboxResponse{Items: r.Sandboxes}, nil
}

// PodSandboxStatus is a call of the CRI.
func (r *Runtime) PodSandboxStatus(_ context.Context, request *api.PodSandboxStatusRequest,
) (*api.PodSandboxStatusResponse, error) {
	network := &api.PodSandboxNetworkStatus{Ip: r.Addresses[request.GetPodSandboxId()]}
	return &api.PodSandboxStatusResponse{Status: &api.PodSandboxStatus{Network: network}}, nil
}

// ImageStatus is a call of the CRI.
func (r *Runtime) ImageStatus(_ context.Context, request *api.ImageStatusRequest) (*api.ImageStatusResponse, error) {
	if !r.Images[request.GetImage().GetImage()] {
		return &api.ImageStatusResponse{}, nil
	}
	return &api.ImageStatusResponse{Image: &api.Image{Id: "sha256:0"}}, nil
}

// ImageFsInfo is a call of the CRI.
func (r *Runtime) ImageFsInfo(context.Context, *api.ImageFsInfoRequest) (*api.ImageFsInfoResponse, error) {
	usage := &api.FilesystemUsage{FsId: &api.FilesystemIdentifier{Mountpoint: r.ImageDir}}
	return &api.ImageFsInfoResponse{ImageFilesystems: []*api.FilesystemUsage{usage}}, nil
}

// ListContainers is a call of the CRI.
func (r *Runtime) ListContainers(_ context.Context, request *api.ListContainersRequest,
) (*api.ListContainersResponse, error) {
	response := &api.ListContainersResponse{}
	for _, c := range r.Containers {
		if labels.SelectorFromSet(request.GetFilter().GetLabelSelector()).Matches(labels.Set(c.GetLabels())) {
			response.Containers = append(response.Containers, &api.Container{
				Id: c.GetId(), Metadata: c.GetMetadata(), State: c.GetState(), CreatedAt: c.GetCreatedAt(), Labels: c.GetLabels(),
			})
		}
	}
	return response, nil
}

// ContainerStatus is a call of the CRI.
func (r *Runtime) ContainerStatus(_ context.Context, request *api.ContainerStatusRequest,
) (*api.ContainerStatusResponse, error) {
	for _, c := range r.Containers {
		if c.GetId() == request.GetContainerId() {
			return &api.ContainerStatusResponse{Status: c}, nil
		}
	}
	return nil, errors.New("there is no such container")
}
