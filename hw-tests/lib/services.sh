# shellcheck shell=bash
# Prepares what the plane's tests need: PostgreSQL, the S3 server Garage, and schemathesis. It starts none of them.
# Source it after packages.sh.

prepare_services() {
    install_packages nftables
    install_from_conda_forge postgresql 17
    install_from_conda_forge garage 2
    prepare_empty_cluster
    install_from_pypi schemathesis 4.32.5
}

# Installs a release, or the latest of a series, into $RACKBOOT_LAB/PACKAGE.
install_from_conda_forge() {
    local package=$1 version=$2 folder="$RACKBOOT_LAB/$1"
    [ ! -f "$folder/installed-$version" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "The tests need micromamba on the PATH, to get $package from conda-forge. Install it and try again." >&2
        return 1
    fi
    echo "Installing $package $version into $folder" >&2
    rm -rf "$folder"
    micromamba create -q -y -p "$folder" --override-channels -c conda-forge "$package=$version" >/dev/null
    touch "$folder/installed-$version"
}

# Installs a release into the virtual environment $RACKBOOT_LAB/PACKAGE.
install_from_pypi() {
    local package=$1 version=$2 folder="$RACKBOOT_LAB/$1"
    [ ! -f "$folder/installed-$version" ] || return 0
    install_packages python3-venv
    echo "Installing $package $version into $folder" >&2
    /usr/bin/python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$package==$version"
    touch "$folder/installed-$version"
}

# Each test copies this cluster, which is several times faster than initdb.
prepare_empty_cluster() {
    local folder="$RACKBOOT_LAB/postgresql" scratch unprivileged=()
    [ ! -d "$folder/empty-cluster" ] || return 0
    scratch=$(mktemp -d)
    if [ "$(id -u)" = 0 ]; then
        # PostgreSQL refuses root. The capability lets it read its own files below a private home folder.
        unprivileged=(setpriv --reuid=nobody --regid=nogroup --clear-groups --securebits=+no_setuid_fixup
            --inh-caps=+dac_read_search --ambient-caps=+dac_read_search)
        chown nobody "$scratch"
    fi
    echo lab-password >"$scratch/password"
    "${unprivileged[@]}" "$folder/bin/initdb" --pgdata="$scratch/cluster" --username=rackboot --no-sync \
        --pwfile="$scratch/password" --auth=scram-sha-256 --encoding=UTF8 --wal-segsize=1 \
        --locale=C --locale-provider=icu --icu-locale=en-US >/dev/null
    mv "$scratch/cluster" "$folder/empty-cluster"
    rm -r "$scratch"
}
