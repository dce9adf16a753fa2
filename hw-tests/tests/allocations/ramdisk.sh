#!/bin/sh
# Usage: ramdisk.sh LAB OUTPUT
# Writes a ramdisk that takes the `address` on its command line, calls `home`, and stays up.
set -eu

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
cp -r "$1"/guest/root/. "$root"
mkdir "$root/modules"
for name in virtio.ko virtio_ring virtio_pci virtio_net failover.ko net_failover; do
    find "$1"/linux-image-*-cloud-amd64 -name "$name*" -exec cp {} "$root/modules" \;
done
find "$root/modules" -name '*.xz' -exec xz --decompress {} +
cat >"$root/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
# Which need which depends on the kernel, so each gets several tries.
for module in /modules/* /modules/* /modules/*; do insmod "$module" 2>/dev/null; done
ip address add "$address/24" dev eth0 && ip link set eth0 up && wget -q -O - "$home" || poweroff -f
echo "CALLED-HOME $(cat /proc/cmdline)"
exec sleep 3600
INIT
(cd "$root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$2"
