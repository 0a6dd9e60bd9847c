# shellcheck shell=bash
# Sourced by tests/run and .ci/lint, from the repository's root. What the distribution lacks goes under .deps/.
source deploy/packages.sh

DEPS=$PWD/.deps
TEST_PACKAGES=(
    libcmocka-dev vulkan-validationlayers python3 python3-venv ca-certificates
    # Lavapipe itself on newer systems, and the libraries that it needs on Debian 12.
    mesa-vulkan-drivers
    # For tests/clients: a second compiler of PTX, and the headers with which Triton builds its launcher.
    clang-14 python3-dev
    # For tests/ship.
    dpkg-dev file python3-grpcio python3-protobuf python3-yaml runc systemd
    # For tests/net.
    iproute2 util-linux openssl
)

# provide FOLDER COMMAND... fills .deps/FOLDER unless it exists. The command gets a temporary folder as its
# last argument, so an interrupted download is never taken for a finished one.
provide() {
    local folder=$DEPS/$1
    shift
    [[ ! -d $folder ]] || return 0
    say "Fetching $folder"
    rm -rf "$folder.part"
    mkdir -p "$folder.part"
    "$@" "$folder.part"
    mv "$folder.part" "$folder"
}

# unpack_wheels REQUIREMENT... FOLDER
unpack_wheels() {
    [[ -x $DEPS/venv/bin/pip ]] || /usr/bin/python3 -m venv "$DEPS/venv"
    "$DEPS/venv/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: --target "${!#}" "${@:1:$#-1}"
}

fetch_runtime() {
    unpack_wheels "$1" "$2/wheel"
    mv "$2"/wheel/nvidia/*/lib/libcudart* "$2"
    rm -r "$2/wheel"
}

fetch_nvcc() {
    unpack_wheels nvidia-cuda-{nvcc,crt}==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-runtime==13.0.96 \
        nvidia-cuda-cccl==13.0.85 "$1/wheels"
    mv "$1"/wheels/nvidia/cu13/* "$1"
    rm -r "$1/wheels"
    ln -s lib "$1/lib64"
}

# A virtual environment, since numba-cuda works only from a site folder.
fetch_clients() {
    /usr/bin/python3 -m venv --without-pip "$1"
    unpack_wheels --no-deps --no-compile -r tests/clients/requirements.txt "$1"/lib/python3*/site-packages
}

# Unpacks Debian 12's backport of lavapipe, using package lists of its own.
fetch_lavapipe() {
    local mirror apt=(apt-get -qq -oDir::Etc::SourceList="$1/sources.list" -oDir::Etc::SourceParts=-
        -oDir::State::Lists="$1/lists" -oDir::Cache="$1/cache" -oAPT::Sandbox::User="$(id -un)")
    # shellcheck disable=SC2016 # apt-get expands this itself.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | grep -m1 '/debian/$') ||
        mirror=http://deb.debian.org/debian/
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm-backports main" >"$1/sources.list"
    mkdir -p "$1"/{lists/partial,cache}
    "${apt[@]}" update
    (cd "$1" && "${apt[@]}" download mesa-vulkan-drivers/bookworm-backports)
    dpkg -x "$1"/mesa-vulkan-drivers_*.deb "$1/package"
    mv "$1"/package/usr/lib/*/libvulkan_lvp.so "$1"
    sed 's|"library_path": *"[^"]*"|"library_path": "./libvulkan_lvp.so"|' \
        "$1"/package/usr/share/vulkan/icd.d/lvp_icd*.json >"$1/icd.json"
    rm -r "$1"/{sources.list,lists,cache,package,*.deb}
}

# Tests use the CPU devices even where there is a GPU, so that they behave alike everywhere.
use_cpu_devices() {
    local version icds=(/usr/share/vulkan/icd.d/lvp_icd*.json)
    version=$(dpkg-query --show --showformat '${Version}' "mesa-vulkan-drivers:$(dpkg --print-architecture)")
    if dpkg --compare-versions "$version" lt 25; then
        grep -q '^VERSION_CODENAME=bookworm' /etc/os-release ||
            fail "the tests need lavapipe 25 or later, not $version: upgrade mesa-vulkan-drivers"
        provide lavapipe fetch_lavapipe
        icds=("$DEPS/lavapipe/icd.json")
    fi
    export VK_DRIVER_FILES=${VK_DRIVER_FILES:-${icds[0]}}
    export OCL_ICD_VENDORS=${OCL_ICD_VENDORS:-/etc/OpenCL/vendors/pocl.icd}
}

# Debian has no Helm. Without it, the chart's test is skipped.
fetch_helm() {
    micromamba create --yes --quiet --prefix "$1/conda" --override-channels --channel conda-forge kubernetes-helm
    cp "$1/conda/bin/helm" "$1"
    rm -r "$1/conda"
}

# Sets NVCC. The tests use options and headers of CUDA 13.
find_nvcc() {
    NVCC=$(command -v nvcc) && [[ $("$NVCC" --version) == *"release 13."* ]] && return
    provide cuda fetch_nvcc
    NVCC=$DEPS/cuda/bin/nvcc
}

install_test_needs() {
    install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
    use_cpu_devices
    find_nvcc
    provide cudart/11.8 fetch_runtime nvidia-cuda-runtime-cu11==11.8.89
    provide cudart/12.0 fetch_runtime nvidia-cuda-runtime-cu12==12.0.146
    provide cudart/12.9 fetch_runtime nvidia-cuda-runtime-cu12==12.9.79
    provide cudart/13.0 fetch_runtime nvidia-cuda-runtime==13.0.96
    provide cudart/13.2 fetch_runtime nvidia-cuda-runtime==13.2.86
    provide clients fetch_clients
    ! command -v micromamba >/dev/null || provide helm fetch_helm
    PATH+=:$DEPS/helm
    provide libs unpack_wheels --no-deps -r tests/libs/requirements.txt
}
