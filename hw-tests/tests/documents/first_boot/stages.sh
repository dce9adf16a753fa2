#!/bin/sh
# Runs cloud-init's stages on an overlay of this machine's root, whose changes are kept in memory and then dropped.
# Arguments: the unpacked package, and a folder with `cmdline` and `lab.cfg`. The results are left in that folder.
set -eu
package=$1 folder=$2
[ $$ = 1 ] || { echo "This must run in namespaces of its own." >&2; exit 1; }

scratch=$folder/scratch
root=$scratch/root
mkdir "$scratch"
mount -t tmpfs tmpfs "$scratch"
mkdir "$root" "$scratch/upper" "$scratch/work"
mount -t overlay -o "lowerdir=/,upperdir=$scratch/upper,workdir=$scratch/work" overlay "$root"

# Hide this machine's disks, sockets and keys, and a cloud-init of its own.
for hidden in dev run tmp etc/cloud etc/ssh var/lib/cloud var/log root; do
    mkdir -p "$root/$hidden"
    mount -t tmpfs -o mode=755 tmpfs "$root/$hidden"
done
mknod -m 666 "$root/dev/null" c 1 3
mknod -m 666 "$root/dev/urandom" c 1 9
mount -t sysfs -o ro sysfs "$root/sys"
mount -t proc -o ro proc "$root/proc"
mount --bind "$folder/cmdline" "$root/proc/cmdline"
# In what it takes for a container, cloud-init reads this one instead.
mount --bind "$folder/cmdline" "$root/proc/1/cmdline"

cp -R "$package/usr" "$root/"
cp -R "$package/etc/cloud" "$root/etc/"
cp "$folder/lab.cfg" "$root/etc/cloud/cloud.cfg.d/99-lab.cfg"
rm -f "$root/etc/hostname" "$root/etc/resolv.conf"
hostname localhost

inside() {
    chroot "$root" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 "$@"
}
if ! { inside cloud-init init --local && inside cloud-init init &&
    inside cloud-init modules --mode config && inside cloud-init modules --mode final; }; then
    cat "$root/var/log/cloud-init.log" >&2
    exit 1
fi

hostname >"$folder/hostname"
inside sh -c 'cat ~debian/.ssh/authorized_keys || true' >"$folder/authorized_keys"
inside cat /var/lib/cloud/data/instance-id >"$folder/instance-id"
inside cat /var/lib/cloud/data/result.json >"$folder/result.json"
inside cat /var/log/cloud-init-output.log >"$folder/output"
