package cli

// This file holds one sample of each kind of file that the program reads. Each SECRET becomes a secret of its own.
// The other values are names and paths, which are shown on purpose as long as the file can be parsed.

// plantedKubeconfig has a context for each kind of credential. The words in capitals are filled in from the node.
const plantedKubeconfig = `apiVersion: v1
kind: Config
preferences:
  colors: true
  extensions:
  - name: mine
    extension: SECRET
clusters:
- name: direct
  cluster:
    server: https://me:SECRET@SERVER/?sig=SECRET#SECRET
    certificate-authority-data: AUTHORITY
    tls-server-name: localhost
    disable-compression: true
    extensions:
    - name: client.authentication.k8s.io/exec
      extension: {audience: SECRET}
- name: proxied
  cluster:
    server: https://SERVER
    certificate-authority: /etc/kubernetes/pki/ca.crt
    insecure-skip-tls-verify: false
    proxy-url: http://me:SECRET@127.0.0.1:1/?key=SECRET
users:
- name: token
  user:
    token: SECRET
    as: someone
    as-uid: "1"
    as-groups: [some]
    as-user-extra: {scopes: [SECRET]}
- name: password
  user:
    username: me
    password: SECRET
- name: embedded
  user:
    client-certificate-data: CERTIFICATE
    client-key-data: PRIVATE
- name: files
  user:
    client-certificate: /var/lib/kubelet/pki/kubelet-client-current.pem
    client-key: /var/lib/kubelet/pki/kubelet-client-current.pem
    tokenFile: SECRET
- name: plugin
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1
      command: /opt/login --secret=SECRET
      args:
      - --client-secret=SECRET
      - SECRET
      - https://login.example/?sig=SECRET
      env:
      - name: ANYTHING
        value: SECRET
      installHint: get it at https://me:SECRET@tools.example/?sig=SECRET
      provideClusterInfo: true
      interactiveMode: Never
- name: provider
  user:
    auth-provider:
      name: oidc
      config:
        idp-issuer-url: https://me:SECRET@127.0.0.1:1/?sig=SECRET
        client-id: me
        client-secret: SECRET
        refresh-token: SECRET
        id-token: SECRET
contexts:
- name: own
  context:
    cluster: CLUSTER
    user: USER
    namespace: default
current-context: own
`

const plantedKuberc = `apiVersion: kubectl.config.k8s.io/v1beta1
kind: Preference
defaults:
- command: get
  options:
  - name: token
    default: SECRET
credentialPluginPolicy: Allowlist
credentialPluginAllowlist:
- command: login --secret=SECRET
`

const plantedKubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
rotateCertificates: true
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodURL: https://me:SECRET@pods.example/a.yaml?sig=SECRET
staticPodURLHeader:
  Authorization:
  - Bearer SECRET
  X-Api-Key: [SECRET]
authentication:
  x509:
    clientCAFile: /etc/kubernetes/pki/ca.crt
evictionHard:
  memory.available: 100Mi
`

const plantedEnvironment = `HTTPS_PROXY=http://me:SECRET@127.0.0.1:1
AWS_SECRET_ACCESS_KEY=SECRET
API_TOKEN="SECRET"
KUBELET_EXTRA_ARGS=--manifest-url=https://pods.example/a?sig=SECRET --manifest-url-header=Authorization:SECRET
`

const plantedManifest = `apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver
  labels:
    tier: control-plane
spec:
  containers:
  - name: kube-apiserver
    command:
    - kube-apiserver
    - --etcd-servers=https://me:SECRET@127.0.0.1:2379/?sig=SECRET
    - --oidc-client-key=SECRET
    - --oidc-issuer-url=https://login.example/?sig=SECRET
    args:
    - --password
    - SECRET
    env:
    - name: ANYTHING
      value: SECRET
    - name: HTTPS_PROXY
      value: http://me:SECRET@proxy.example
`

const plantedContainerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."registry.example"]
endpoint = ["https://me:SECRET@mirror.example/v2?sig=SECRET"]
[plugins."io.containerd.grpc.v1.cri".registry.configs."registry.example".auth]
password = "SECRET"
auth = "SECRET"
identitytoken = "SECRET"
[plugins."io.containerd.grpc.v1.cri".registry.headers]
Authorization = ["Basic SECRET"]
`

const plantedCloudInitLog = `+ kubeadm join --token SECRET --certificate-key SECRET
error execution phase preflight: Get "https://me:SECRET@files.example/d.conf?sv=1&sig=SECRET": EOF
	[ERROR HTTPProxy]: the proxy http://me:SECRET@proxy.example:3128 fails with password=SECRET
`
