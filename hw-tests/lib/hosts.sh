# shellcheck shell=bash
# Prepares what hosts for adoption run: OpenSSH's sshd, sudo and PowerShell. It starts none of them.
# Source it after packages.sh and services.sh.

prepare_hosts() {
    install_packages openssh-client libwrap0
    # Installed, they would start a service and change who may become root.
    unpack_packages openssh-server sudo
    install_from_conda_forge powershell 7
}
