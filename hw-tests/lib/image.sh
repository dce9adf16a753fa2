# shellcheck shell=bash
# Prepares the second tier: what builds the image, and a clean Debian system for the packages.
# Source it after packages.sh.

prepare_image() {
    install_packages mmdebstrap mtools zstd e2fsprogs python3
    [ ! -f "$RACKBOOT_LAB/debian/disk" ] || return 0
    local folder="$RACKBOOT_LAB/debian" release
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    echo "Making a Debian $release system in $folder" >&2
    mkdir -p "$folder"
    as_root rm -rf --one-file-system "$folder/root"
    as_root mmdebstrap --quiet --variant=apt \
        --include=systemd-sysv,udev,dbus,openssh-server,iproute2,ipxe,linux-image-cloud-amd64 \
        "$release" "$folder/root" http://deb.debian.org/debian
    printf '[Match]\nName=prov0\n[Network]\nAddress=192.0.2.2/24\n' |
        as_root tee "$folder/root/etc/systemd/network/lab.network" >/dev/null
    printf '[Match]\nType=ether\n[Link]\nName=prov0\n' | as_root tee "$folder/root/etc/systemd/network/10-lab.link" >/dev/null
    as_root systemctl --quiet --root="$folder/root" enable systemd-networkd
    as_root cp "$folder"/root/{vmlinuz,initrd.img} "$folder"
    as_root mke2fs -q -F -t ext4 -d "$folder/root" "$folder/disk.new" 2G
    as_root rm -rf --one-file-system "$folder/root"
    mv "$folder/disk.new" "$folder/disk"
}
