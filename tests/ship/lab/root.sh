#!/usr/bin/env bash
# Installs the programs that Telewarp is tried with. None of them starts at boot.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
apt-get -qq update
apt-get -qq install --no-install-recommends systemd dbus iproute2 iptables conntrack procps curl jq man-db \
    podman buildah slirp4netns fuse-overlayfs runc uidmap containerd containernetworking-plugins etcd-server \
    slurmctld slurmd slurm-client >/dev/null
systemctl disable --quiet containerd etcd munge slurmctld slurmd podman podman-restart podman-auto-update
id ann &>/dev/null || useradd --create-home ann
printf '127.0.0.1 localhost lab\n' >/etc/hosts
echo lab >/etc/hostname
