# Any image with Go, a shell and CA roots at /etc/ssl/certs/ca-certificates.crt will do.
ARG BUILDER=golang:1.26

FROM --platform=$BUILDPLATFORM $BUILDER AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /kubelet-ready .

FROM scratch
ARG VERSION=dev
ARG REVISION=unknown
LABEL org.opencontainers.image.title="kubelet-ready" \
      org.opencontainers.image.description="Says whether a Kubernetes node and its kubelet's credential work, and why not" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$REVISION"
# For a kubeconfig that names no CA of its own.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /kubelet-ready /usr/bin/kubelet-ready
# The user stays root, who alone can read the kubelet's key.
ENTRYPOINT ["/usr/bin/kubelet-ready"]
CMD ["help"]
