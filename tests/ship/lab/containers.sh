#!/usr/bin/env bash
# docs/containers.md. It needs the packages, which service.sh installs.
source tests/ship/lab/checks.sh

# The lab may lack the capability to raise limits, which Podman does by default.
mkdir -p /etc/containers/containers.conf.d
cat >/etc/containers/containers.conf.d/lab.conf <<'END'
[containers]
default_ulimits = []
netns = "none"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
END
image=debian:12-slim
programs=(-v /programs:/programs:ro)

eventually systemctl is-active telewarp
grep -q web /etc/telewarp/telewarp.ini || printf '[tenant web]\nsocket = yes\nmemory = 4G\n' >>/etc/telewarp/telewarp.ini
telewarp reload
telewarp cdi --output /etc/cdi/telewarp.json
podman run --rm --device telewarp.internal/gpu=containers --user 1000 "${programs[@]}" $image /programs/basic
says 'of containers: opened' journalctl -u telewarp
says 4096MiB podman run --rm --device telewarp.internal/gpu=web $image nvidia-smi
says "only the daemon's owner" podman run --rm --device telewarp.internal/gpu=web --user 0 --entrypoint telewarp telewarp-client reload
passed "Podman gives a plain image the device, as a tenant with a quota"

container=$(podman run --detach --rm --device telewarp.internal/gpu=web "${programs[@]}" $image)
systemctl restart telewarp
podman exec "$container" /programs/basic
podman kill "$container" >/dev/null
passed "a running container finds a restarted daemon"

telewarp cdi --rootless --output /etc/cdi/telewarp-rootless.json
podman save --quiet $image | runuser -l ann -c 'podman load --quiet'
# A user cannot mount a new /proc where part of the old one is read-only, as here.
runuser -l ann -c "podman run --rm --pid host --device telewarp.internal/gpu=self ${programs[*]} $image /programs/basic"
says 'of ann: opened' journalctl -b -u telewarp
passed "rootless Podman"

systemctl stop telewarp.socket telewarp
systemctl start podman.socket
compose=(docker-compose --host unix:///run/podman/podman.sock -f deploy/containers/compose.yaml)
"${compose[@]}" run --rm -T app
"${compose[@]}" down --volumes
passed "Compose"
