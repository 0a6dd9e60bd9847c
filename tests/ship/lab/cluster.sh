#!/usr/bin/env bash
# docs/kubernetes.md.
source tests/ship/lab/checks.sh
source tests/ship/lab/kubernetes.sh
RESOURCE=telewarp.internal/memory-gib

# launch EXAMPLE NAME [JQ_FILTER]: one of the example pods, with the lab's images and programs. There is no DNS.
launch() {
    kubectl create --dry-run=client -o json -f "deploy/kubernetes/examples/$1.yaml" |
        jq --arg name "$2" --arg ip "$(kubectl -n telewarp get service telewarp -o jsonpath='{.spec.clusterIP}')" "
            .metadata.name = \$name | .spec.terminationGracePeriodSeconds = 0
            | .spec.hostAliases = [{ip: \$ip, hostnames: [\"telewarp.telewarp.svc.cluster.local\"]}]
            | .spec.volumes += [{name: \"programs\", hostPath: {path: \"/programs\"}}]
            | .spec.containers[0] |= (.image = \"debian:12-slim\" | .volumeMounts += [{name: \"programs\", mountPath: \"/programs\"}])
            | (.. | objects | select(.image)) |= (.image = \"localhost/\" + .image | .imagePullPolicy = \"Never\")
            | ${3:-.}" | kubectl create -f - >/dev/null
}

reaches() {
    eventually says "^$2\$" kubectl get pod "$1" -o 'jsonpath={.status.phase}'
}

offers() {
    eventually says "^$1\$" kubectl get node gpu -o "jsonpath={.status.allocatable.${RESOURCE/./\\.}}"
}

on_daemon() {
    kubectl -n telewarp exec daemonset/telewarp -c daemon -- "$@"
}

# allocates POD MIB RESULT [COMMAND_IN_FRONT...]
allocates() {
    orders 0 start "allocate $2" | says $'\n'"$3 " kubectl exec -i "$1" -c app -- "${@:4}" /programs/lodger /programs/kernels.ptx
}

# chart REMOTE_TENANTS
chart() {
    helm upgrade --install telewarp deploy/kubernetes/telewarp --namespace telewarp --create-namespace --values - >/dev/null <<END
image: localhost/telewarp-server
imagePullPolicy: Never
useCpu: true
settings: |
  [daemon]
  device_memory = 5G
remoteTenants: {$1}
END
}

start_cluster
kubectl label node gpu telewarp.internal/gpu=true
chart 'batch: {namespace: default, settings: {memory: 300M}}'
kubectl -n telewarp rollout status daemonset/telewarp --timeout 10m
offers 4
passed "the chart installs, the probes pass, and the node offers its memory"

launch local local
reaches local Succeeded
says 2048MiB kubectl logs local
idle='.spec.containers[0].command = ["sleep", "infinity"]'
launch local staged '.spec.initContainers = [.spec.containers[0] | .name = "init" | .command = ["/programs/basic"]]'
reaches staged Succeeded
launch local first "$idle"
launch local second "$idle"
reaches first Running
reaches second Running
launch local third "$idle"
eventually says "Insufficient $RESOURCE" kubectl describe pod third
kubectl exec first -c app -- /programs/basic
allocates first 100 0
allocates first 2100 2
says 'first@[0-9a-f]{8} ' on_daemon telewarp status
passed "pods are placed by GPU memory, run CUDA programs, also in an init container, and are held to their quota"

kubectl delete pod second
reaches third Running
allocates third 100 0
says 'tenant_memory_limit_bytes.tenant="third@[0-9a-f]+". 2147483648' \
    curl -s "$(kubectl -n telewarp get pods -o jsonpath='{.items[0].status.podIP}'):9464/metrics"
passed "freed memory goes to a waiting pod, and metrics name it"

launch remote remote '.spec.nodeName = "plain"'
reaches remote Succeeded
says 300MiB kubectl logs remote -c app
launch remote far "$idle | .spec.nodeName = \"plain\""
reaches far Running
kubectl exec far -c app -- /telewarp/bin/telewarp run -- /programs/basic
allocates far 400 2 /telewarp/bin/telewarp run --
passed "a pod on a node with no GPU gets through the Service with its Secret"

chart 'batch: {namespace: default, settings: {memory: 600M}}'
eventually allocates far 400 0 /telewarp/bin/telewarp run --
passed "an upgrade keeps the key, and changes settings without a restart"

on_daemon telewarp drain all || true
offers 0
eventually says '0/2|1/2' kubectl -n telewarp get pods
on_daemon telewarp drain --undo all
offers 4
passed "a drained device is not offered"

systemctl restart lab-kubelet-gpu
kubectl -n telewarp rollout restart daemonset/telewarp
kubectl -n telewarp rollout status daemonset/telewarp --timeout 10m
eventually allocates first 100 0
allocates first 2100 2
kubectl delete pod third
launch local last
reaches last Succeeded
passed "running pods and the plugin outlive restarts of the kubelet and the daemon"

chart ''
eventually says 'key' kubectl exec far -c app -- /telewarp/bin/telewarp devices
passed "a removed tenant's key stops working"
