# shellcheck shell=bash
# Brings in the Debian packages that the lab needs. Source it from the repository's root.

export RACKBOOT_LAB="${RACKBOOT_LAB:-${CARGO_TARGET_DIR:-$PWD/target}/lab}"
export PATH="$PATH:/usr/sbin:/sbin"

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env env "PATH=$PATH" "$@"; fi
}

update_package_lists() {
    # One broken third-party source must not stop us; a package that is really missing fails later.
    [ -n "${package_lists_updated:-}" ] || as_root apt-get update -qq || true
    package_lists_updated=yes
}

# Installs those of the named packages that are missing. Only for packages that start no service.
install_packages() {
    local package missing=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Unpacks each package into $RACKBOOT_LAB/PACKAGE. Installing a server would start it on the host's own networks.
unpack_packages() {
    local package scratch
    for package in "$@"; do
        [ ! -d "$RACKBOOT_LAB/$package" ] || continue
        echo "Unpacking $package" >&2
        update_package_lists
        mkdir -p "$RACKBOOT_LAB"
        scratch=$(mktemp -d "$RACKBOOT_LAB/unpacking.XXXXXX")
        (cd "$scratch" && apt-get download -qq -o APT::Sandbox::User=root "$package")
        dpkg-deb -x "$scratch"/*.deb "$scratch/root"
        mv "$scratch/root" "$RACKBOOT_LAB/$package"
        rm -r "$scratch"
    done
}

# The same for packages of another architecture, into $RACKBOOT_LAB/PACKAGE-ARCHITECTURE. apt gets lists of its own.
# A package whose name starts with linux-image stands for the kernel that it depends on.
unpack_foreign_packages() {
    local architecture=$1 package name scratch options
    shift
    for package in "$@"; do
        [ ! -d "$RACKBOOT_LAB/$package-$architecture" ] || continue
        echo "Unpacking $package for $architecture" >&2
        scratch=$(mktemp -d "$RACKBOOT_LAB/unpacking.XXXXXX")
        mkdir -p "$scratch/lists/partial"
        touch "$scratch/status"
        options=(-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o APT::Sandbox::User=root
            -o "Dir::State::Lists=$scratch/lists" -o "Dir::State::status=$scratch/status" -o "Dir::Cache=$scratch")
        apt-get "${options[@]}" update -qq || true
        name=$(apt-cache "${options[@]}" depends "$package" | awk '/Depends: linux-image/ { print $2 }')
        (cd "$scratch" && apt-get "${options[@]}" download -qq "${name:-$package}")
        dpkg-deb -x "$scratch"/*.deb "$scratch/root"
        mv "$scratch/root" "$RACKBOOT_LAB/$package-$architecture"
        rm -r "$scratch"
    done
}
