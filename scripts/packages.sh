# shellcheck shell=bash disable=SC2034 # the scripts that source this file use its variables
# The Debian and Ubuntu packages that nnc needs, for setup.sh and .ci/run.

# GCC 16 must be there already.
BUILD_PACKAGES=(libc6-dev make pkg-config jq)
LIBRARY_PACKAGES=(
    libopenblas-pthread-dev libjansson-dev zlib1g-dev libcmocka-dev
    libjpeg-dev libexif-dev libspng-dev libwebp-dev libtiff-dev libgif-dev libstb-dev
)

# Needs root, or sudo, only if one of the packages is missing.
install_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    ((EUID == 0)) || as_root=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-true}" >/dev/null; then
        echo "Installing packages takes apt-get, and root or sudo. Have these installed: ${missing[*]}" >&2
        return 1
    fi
    # An unrelated repository that is down should not stop the installation.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
