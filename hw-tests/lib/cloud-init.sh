# shellcheck shell=bash
# Prepares Debian's cloud-init. It is only unpacked: installed, it would configure this machine at its next boot.
# Source it after packages.sh.

prepare_cloud_init() {
    install_packages openssh-client passwd python3-configobj python3-jinja2 python3-jsonpatch python3-jsonschema \
        python3-netifaces python3-oauthlib python3-requests python3-serial python3-yaml
    unpack_packages cloud-init
}
