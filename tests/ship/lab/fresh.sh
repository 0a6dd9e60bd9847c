#!/usr/bin/env bash
# The README and docs/install.md, as a user with sudo on a Debian 12 that has nothing else.
set -euo pipefail
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends git sudo ca-certificates >/dev/null
update-ca-certificates >/dev/null
useradd --create-home ann
echo 'ann ALL=NOPASSWD: ALL' >/etc/sudoers.d/ann
printf '127.0.0.1 localhost lab\n' >/etc/hosts
git -C /src init --quiet
git -C /src add .
git -C /src -c user.name=lab -c user.email=lab@lab.invalid commit --quiet --message Source
chown -R ann /src

runuser -l ann -c 'bash -euxo pipefail' <<'END'
git clone --quiet file:///src telewarp
cd telewarp
deploy/quickstart </dev/null
build/bin/telewarp run -- /programs/basic
sudo cmake --install build >/dev/null
cd
rm -rf telewarp
telewarp run -- /programs/basic
telewarp doctor
echo "ok: quickstart, and an installation with the checkout gone"

git clone --quiet file:///src telewarp
telewarp/tests/run </dev/null
END
