# shellcheck shell=bash
# What the scripts that build share. They source it from the repository's root.

# shellcheck disable=SC2034 # The scripts that source this file use it.
BUILD_PACKAGES=(
    gcc libc6-dev cmake make pkg-config protobuf-c-compiler libprotobuf-c-dev libuv1-dev libvulkan-dev
    spirv-headers spirv-tools ocl-icd-opencl-dev libzstd-dev liblz4-dev libjansson-dev
    libxxhash-dev nettle-dev libssl-dev libinih-dev libseccomp-dev
    libvkfft-dev glslang-dev glslang-tools libsystemd-dev help2man
    # It compiles the kernels of the libraries' stand-ins.
    clang
    # The SPIRV-Tools library is C++.
    g++
    # A CPU device, so that programs run on a machine with no GPU.
    pocl-opencl-icd
)

say() {
    printf '== %s\n' "$*" >&2
}

fail() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# Installs those of the Debian packages named that are missing.
install_packages() {
    local package missing=() as_root=()
    command -v dpkg-query >/dev/null || fail "this is not Debian or Ubuntu; install the equivalents of: $*"
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null) =~ ^installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing ${missing[*]}"
    # One broken source of the user's need not stop an installation from the others.
    "${as_root[@]}" apt-get -qq update || say "Some package lists could not be updated"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# Builds Telewarp in the folder named first, with the CMake options that follow.
build() {
    local folder=$1
    shift
    say "Building in $folder"
    cmake -S . -B "$folder" --log-level=WARNING "$@" >/dev/null
    cmake --build "$folder" --parallel "$(nproc)"
}
