#!/bin/sh
# Becomes a host's sshd. It runs in new mount, UTS and PID namespaces, as: machine.sh LAB FOLDER SHARED NAME SYSTEM.
# FOLDER has host_key, authorized_keys and lib/, which becomes /var/lib. SHARED becomes /srv. All else is lost at its end.
set -eu
lab=$1 folder=$2 shared=$3 name=$4 system=$5
[ $$ = 1 ] || { echo "This would change the mounts of the real machine." >&2; exit 1; }
umask 022

mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/lab /run/machine /run/sshd /run/home /run/windows
mount --bind "$lab" /run/lab
mount --bind "$folder" /run/machine
mount --bind "$shared" /srv
mount --bind /run/machine/lib /var/lib
mount -t tmpfs tmpfs /tmp
# It shows the interfaces of whoever mounts it.
mount -t sysfs -o ro sysfs /sys
for top in etc usr; do
    mkdir /run/$top /run/$top-work
    mount -t overlay -o lowerdir=/$top,upperdir=/run/$top,workdir=/run/$top-work overlay /$top
done
mount -o remount,bind,ro /

# Copies are root's, whoever unpacked them.
cp -r /run/lab/openssh-server/usr/sbin /run/lab/openssh-server/usr/lib /run/lab/sudo/usr/bin /run/lab/sudo/usr/libexec /usr
chmod 4755 /usr/bin/sudo

echo "$name" >/proc/sys/kernel/hostname
cd /etc
rm -f os-release hosts sudoers sudo.conf
printf 'ID=labos\nVERSION_ID="7.1"\n' >os-release
echo "127.0.0.1 localhost $name" >hosts
printf '%s: files\n' passwd group shadow hosts >nsswitch.conf
: >shadow
printf '%s:*:%s:100::/run/home:/bin/sh\n' root 0 sshd 900 admin 1001 typist 1002 guest 1003 >passwd
printf '%s\n' 'Defaults !fqdn' 'admin ALL=(ALL) NOPASSWD: ALL' 'typist ALL=(ALL) ALL' >sudoers
chmod 440 sudoers
printf '%s\n' 'auth required pam_deny.so' 'account required pam_permit.so' 'session required pam_permit.so' >pam.d/sudo

cat >/run/sshd_config <<END
HostKey /run/machine/host_key
AuthorizedKeysFile /run/machine/authorized_keys
AddressFamily inet
Port 22
Port 2222
StrictModes no
PidFile none
# The default takes several times as long.
KexAlgorithms curve25519-sha256
END
if [ "$system" = windows ]; then
    # As on Windows, the path has PowerShell and no uname.
    ln -s /run/lab/powershell/powershell/pwsh /run/windows/powershell
    echo SetEnv PATH=/run/windows ProgramData=/var/lib POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off \
        DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 >>/run/sshd_config
fi
exec /usr/sbin/sshd -D -e -f /run/sshd_config
