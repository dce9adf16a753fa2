# shellcheck shell=bash disable=SC2034
# What the build scripts share.

repository=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
target=${CARGO_TARGET_DIR:-$repository/target}
# For dpkg and systemd, it is `~` that puts a candidate before its release.
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$repository/Cargo.toml" | tr - '~')
PATH=$PATH:/usr/sbin:/sbin
umask 022

fail() {
    echo "error: $1" >&2
    exit 1
}

# Takes pairs such as depmod:kmod, of a program and its Debian package.
require() {
    local pair
    for pair in "$@"; do
        command -v "${pair%:*}" >/dev/null || fail "${pair%:*} is missing; on Debian, install ${pair#*:}"
    done
}

# One at a time, so that none gets the others' features.
build_release() {
    local package
    for package in "$@"; do
        cargo build --manifest-path "$repository/Cargo.toml" --locked --release --package "$package"
    done
    binaries=$target/release
}
