# shellcheck shell=bash
# Starts a cluster of two nodes, `gpu` and `plain`, for cluster.sh. They share one network namespace and one kube-proxy.
LAB=/var/lib/lab
ADDRESS=10.99.0.1
export KUBECONFIG=$LAB/admin.conf

start() {
    systemd-run --quiet --unit "lab-$1" --property Delegate=yes "${@:2}"
}

# The kubelet insists on these settings of the kernel, which are not the lab's to change. It gets files instead.
cover_settings() {
    local setting
    for setting in vm/{overcommit_memory=1,panic_on_oom=0} kernel/{panic=10,panic_on_oops=1} \
        kernel/keys/root_max{keys=1000000,bytes=25000000}; do
        echo "${setting#*=}" >"/run/${setting//\//.}"
        mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"
    done
    ln -s null /dev/kmsg
}

start_control_plane() {
    local names=(--cert-dir "$LAB/pki" --apiserver-advertise-address "$ADDRESS" --kubernetes-version 1.34.0)
    kubeadm init phase certs all "${names[@]}" >/dev/null
    kubeadm init phase kubeconfig super-admin "${names[@]}" --kubeconfig-dir $LAB >/dev/null
    mv $LAB/super-admin.conf $KUBECONFIG
    start etcd etcd --data-dir $LAB/etcd
    start apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $ADDRESS --allow-privileged \
        --service-cluster-ip-range 10.96.0.0/16 --client-ca-file $LAB/pki/ca.crt --tls-cert-file $LAB/pki/apiserver.crt \
        --tls-private-key-file $LAB/pki/apiserver.key --service-account-key-file $LAB/pki/sa.pub \
        --service-account-signing-key-file $LAB/pki/sa.key --service-account-issuer lab \
        --kubelet-preferred-address-types InternalIP
    eventually kubectl get --raw /readyz
    start controllers kube-controller-manager --kubeconfig $KUBECONFIG --leader-elect=false --root-ca-file $LAB/pki/ca.crt
    start scheduler kube-scheduler --kubeconfig $KUBECONFIG --leader-elect=false
    start proxy kube-proxy --kubeconfig $KUBECONFIG --hostname-override gpu --conntrack-max-per-core 0 \
        --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0 --masquerade-all
}

# start_node NAME NUMBER IMAGE. Each has a containerd, a bridge and a /var/lib/kubelet of its own.
start_node() {
    local folder=$LAB/$1 image stamp
    mkdir -p "$folder"/{cni,kubelet} /var/lib/kubelet
    cat >"$folder/cni/lab.conflist" <<END
{"cniVersion": "1.0.0", "name": "$1", "plugins": [{"type": "bridge", "bridge": "cni$2", "isGateway": true,
 "ipam": {"type": "host-local", "dataDir": "/run/ipam", "subnet": "10.88.$2.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >"$folder/containerd.toml" <<END
version = 2
root = "$LAB-images/$1"
state = "/run/containerd-$1"
grpc.address = "/run/containerd-$1.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/debian:12-slim"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$folder/cni"}
END
    cat >"$folder/kubelet.yaml" <<END
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, port: 1025$2, healthzPort: 0, oomScoreAdj: 0,
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow},
 containerRuntimeEndpoint: "unix:///run/containerd-$1.sock", cgroupsPerQOS: false, enforceNodeAllocatable: [],
 failSwapOn: false, protectKernelDefaults: true, syncFrequency: 5s, resolvConf: "", podLogsDir: $folder/logs,
 imageGCHighThresholdPercent: 100, evictionHard: {memory.available: 1Mi}, maxOpenFiles: 1000}
END
    start "containerd-$1" unshare --mount sh -c "mount --bind $folder/kubelet /var/lib/kubelet &&
        mount --make-rshared / && exec containerd --config $folder/containerd.toml"
    eventually test -S "/run/containerd-$1.sock"
    for image in debian:12-slim "$3"; do
        stamp=$LAB-images/$1/$(podman image inspect --format '{{.Id}}' "localhost/$image")
        [[ -e $stamp ]] || podman save --quiet "localhost/$image" |
            ctr --address "/run/containerd-$1.sock" --namespace k8s.io images import - >/dev/null
        touch "$stamp"
    done
    start "kubelet-$1" nsenter --mount --target "$(systemctl show --value --property MainPID "lab-containerd-$1")" \
        kubelet --config "$folder/kubelet.yaml" --kubeconfig $KUBECONFIG --hostname-override "$1" --node-ip $ADDRESS
}

start_cluster() {
    systemctl stop telewarp.socket telewarp || true
    rm -rf $LAB /var/lib/telewarp-node
    mkdir -p $LAB
    ip link add lab0 type veth peer name lab1
    ip address add $ADDRESS/24 dev lab0
    ip link set lab0 up
    ip link set lab1 up
    ip route add default dev lab0
    cover_settings
    start_control_plane
    start_node gpu 1 telewarp-server
    start_node plain 2 telewarp-client
    eventually kubectl wait --for condition=Ready node/gpu node/plain
    eventually kubectl get serviceaccount default
}
