# shellcheck shell=bash
# Sourced by the steps that run on the booted machine.
set -euo pipefail
trap 'echo "failed in line $LINENO: $BASH_COMMAND" >&2' ERR

# says PATTERN COMMAND...: whatever its exit status.
says() {
    local output
    output=$("${@:2}" 2>&1) || true
    [[ $output =~ $1 ]] || { echo "${*:2} did not say '$1', but: $output" >&2 && return 1; }
}

eventually() {
    local deadline=$((SECONDS + 300))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || { "$@" && return; return 1; }
        sleep 1
    done
}

passed() {
    echo "ok: $*"
}

# The lodger's orders, then a pause.
orders() {
    printf '%s\n' "${@:2}"
    sleep "$1"
}

eventually says 'running|degraded' systemctl is-system-running
