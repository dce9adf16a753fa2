# shellcheck shell=bash
# Prepares ipmitool and two BMC emulators: sushy-emulator for Redfish, and fakebmc for IPMI. It starts none of them.
# Source it after packages.sh and services.sh.

prepare_bmcs() {
    # The package's one service, ipmievd, comes disabled.
    install_packages ipmitool
    install_from_pypi sushy-tools 2.2.0
    install_from_pypi pyghmi 1.6.20
}
