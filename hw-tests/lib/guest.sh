# shellcheck shell=bash
# Prepares what a QEMU node boots: Debian's kernel, and a ramdisk that prints its command line and powers off.
# Source it after packages.sh.

prepare_guest() {
    local kernel
    install_packages build-essential iproute2 util-linux qemu-system-x86 ovmf ipxe ipxe-qemu cpio
    # The discovery suite builds the probe, and unpacks snapshots of sysfs.
    install_packages kmod xz-utils bzip2
    unpack_packages busybox-static
    [ ! -f "$RACKBOOT_LAB/guest/initrd" ] || return 0

    update_package_lists
    kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
    unpack_packages "$kernel"
    assemble_guest guest "$kernel" busybox-static
}

# For the chains beyond x86-64 with iPXE.
prepare_other_guests() {
    install_packages qemu-system-arm qemu-efi-aarch64 debian-archive-keyring
    unpack_packages shim-signed grub-efi-amd64-signed
    unpack_foreign_packages arm64 linux-image-cloud-arm64 busybox-static
    [ -f "$RACKBOOT_LAB/guest-arm64/initrd" ] || assemble_guest guest-arm64 linux-image-cloud-arm64-arm64 busybox-static-arm64
}

# Takes three folders of the lab: the one to make, and those of the kernel and of busybox.
assemble_guest() {
    local guest="$RACKBOOT_LAB/$1"
    mkdir -p "$guest"/root/{bin,proc}
    cp "$RACKBOOT_LAB/$2"/boot/vmlinuz-* "$guest/vmlinuz"
    cp "$(find "$RACKBOOT_LAB/$3" -type f -path '*bin/busybox')" "$guest/root/bin/"
    cat >"$guest/root/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox mount -t proc proc /proc
echo "MACHINE $(/bin/busybox uname -m) $(/bin/busybox dmesg | /bin/busybox grep -o 'secureboot: .*')"
echo "NETBOOT-OK Linux $(/bin/busybox uname -r) [$(/bin/busybox cat /proc/cmdline)]"
/bin/busybox poweroff -f
INIT
    chmod +x "$guest/root/init"
    (cd "$guest/root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$guest/initrd.new"
    mv "$guest/initrd.new" "$guest/initrd"
}
