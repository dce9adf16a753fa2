# shellcheck shell=bash
# Prepares what a QEMU node boots: Debian's kernel, and a ramdisk that prints its command line and powers off.
# Source it after packages.sh.

prepare_guest() {
    local guest="$RACKBOOT_LAB/guest" kernel
    install_packages build-essential iproute2 util-linux qemu-system-x86 ovmf ipxe ipxe-qemu cpio
    # The discovery suite builds the probe, and unpacks snapshots of sysfs.
    install_packages kmod xz-utils bzip2
    unpack_packages busybox-static
    [ ! -f "$guest/initrd" ] || return 0

    update_package_lists
    kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
    unpack_packages "$kernel"
    mkdir -p "$guest"/root/{bin,proc}
    cp "$RACKBOOT_LAB/$kernel"/boot/vmlinuz-* "$guest/vmlinuz"
    cp "$(find "$RACKBOOT_LAB/busybox-static" -type f -path '*bin/busybox')" "$guest/root/bin/"
    cat >"$guest/root/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox mount -t proc proc /proc
echo "NETBOOT-OK Linux $(/bin/busybox uname -r) [$(/bin/busybox cat /proc/cmdline)]"
/bin/busybox poweroff -f
INIT
    chmod +x "$guest/root/init"
    (cd "$guest/root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$guest/initrd.new"
    mv "$guest/initrd.new" "$guest/initrd"
}
