#!/usr/bin/env bash
# Builds the images, and with them the packages, on a base that debootstrap made.
set -euo pipefail
export BUILDAH_ISOLATION=chroot
if ! buildah inspect --type image localhost/debian:12-slim &>/dev/null; then
    container=$(buildah from scratch)
    buildah add --quiet "$container" /base.tar /
    buildah config --env PATH="$PATH" --entrypoint '[]' --cmd 'sleep infinity' "$container"
    buildah commit --quiet --rm "$container" debian:12-slim
    buildah tag debian:12-slim localhost/debian:12-slim
fi
for target in build server client; do
    buildah build --layers --pull-never -f deploy/containers/Containerfile --target $target -t telewarp-$target . >/build.log 2>&1 ||
        { tail -n 40 /build.log && exit 1; }
done
container=$(buildah from --pull-never telewarp-build)
rm -rf /packages
cp -r "$(buildah mount "$container")/src/build/packages" /packages
buildah rm "$container"
# Fetched now, since the booted machine has no network.
apt-get -qq purge 'telewarp-*' pocl-opencl-icd &>/dev/null || true
apt-get -qq install --download-only /packages/*.deb
