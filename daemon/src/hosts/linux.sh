# shellcheck shell=sh disable=SC2154
# One step on an adopted Linux host, as root. The controller puts its variables before this: step, force, owner,
# owner_name and version, and the scripts configure and deconfigure in base64. Lines that it reads start with "rackboot:".

marker=/var/lib/rackboot-host
PATH=$PATH:/usr/sbin:/sbin
umask 077

say() { printf 'rackboot:%s=%s\n' "$1" "$2"; }
fail() { say error "$1"; exit 1; }
held() { cat "$marker/$1" 2>/dev/null; }

# Its output goes to a file, so that a service which it starts does not keep the connection open, nor the lock.
run() {
    if [ "$(head -c 2 "$marker/$1")" = '#!' ]; then set -- "$1" "$marker/$1"; else set -- "$1" sh "$marker/$1"; fi
    name=$1
    shift
    (umask 022 && cd / && "$@") </dev/null >"$marker/$name.log" 2>&1 9<&- && return
    problem="$name ended with status $?: $(tail -n 3 "$marker/$name.log" | tail -c 300 | tr '\n' ' ')"
    return 1
}

put() {
    printf %s "$2" | base64 -d >"$marker/new" && chmod 700 "$marker/new" && mv "$marker/new" "$marker/$1"
}

# A script runs on when its connection is lost, and no other may run beside it.
lock() {
    command -v flock >/dev/null || return 0
    exec 9<"$marker"
    flock -n 9 || fail "a script is still running on it; try again later"
}

undo() {
    [ -f "$marker/deconfigure" ] || return 0
    rm -f "$marker/version"
    run deconfigure && rm -f "$marker/deconfigure" "$marker/configure"
}

look() {
    ip -o -4 address 2>/dev/null | while read -r _ name _ address _; do
        say address "${address%/*} $(cat "/sys/class/net/$name/address")"
    done
    for link in /sys/class/net/* /sys/class/block/* /sys/class/misc/* /sys/bus/pci/devices/*/physfn \
        /sys/class/net/*/device/physfn; do
        [ ! -L "$link" ] || say link "$link $(readlink "$link")"
    done
    set -- /proc/meminfo /proc/modules /proc/sys/kernel/osrelease /proc/sys/kernel/hostname /etc/os-release \
        "/lib/modules/$(uname -r)/modules.builtin" /sys/fs/selinux/enforce /sys/devices/virtual/dmi/id/*_* \
        /sys/devices/system/node/node*/cpulist /sys/kernel/mm/hugepages/*/nr_hugepages \
        /sys/bus/nd/devices/*/devtype /sys/bus/nd/devices/*/mode /sys/module/intel_idle/parameters/max_cstate \
        /sys/module/kvm_intel/parameters/tdx /sys/module/kvm_amd/parameters/sev*
    for name in intel_pstate/status intel_pstate/no_turbo cpufreq/policy0/scaling_governor cpuidle/current_driver; do
        set -- "$@" /sys/devices/system/cpu/"$name"
    done
    for name in physical_package_id thread_siblings_list; do
        set -- "$@" /sys/devices/system/cpu/cpu*/topology/"$name"
    done
    for name in vendor device class subsystem_vendor subsystem_device numa_node current_link_width max_link_width \
        current_link_speed max_link_speed sriov_totalvfs iommu_group/type iommu/intel-iommu/version; do
        set -- "$@" /sys/bus/pci/devices/*/"$name"
    done
    for name in address addr_assign_type bonding_slave/perm_hwaddr operstate mtu speed type device/sriov_numvfs \
        device/sriov_totalvfs; do
        set -- "$@" /sys/class/net/*/"$name"
    done
    set -- "$@" /sys/class/net/*/device/infiniband/*/fw_ver
    for name in size partition hidden removable serial queue/rotational queue/dax queue/zoned queue/nr_zones \
        device/model device/serial device/firmware_rev device/rev; do
        set -- "$@" /sys/class/block/*/"$name"
    done
    # Not tail, which gives up at a file that cannot be read, such as the speed of a link that is down.
    { head -v -n 5000 "$@"; head -v -n 40 /proc/cpuinfo; } 2>/dev/null | sed 's/^/rackboot:file=/'
}

step() {
    if [ "$step" = claim ] && [ ! -d "$marker" ]; then
        # It appears whole, and only one of two controllers can put it there.
        draft=$(mktemp -d "$marker.XXXXXX") || fail "cannot write in ${marker%/*}"
        printf '%s\n' "$owner" >"$draft/owner" && printf '%s\n' "$owner_name" >"$draft/owner-name" && mv -T "$draft" "$marker"
        rm -rf "$draft"
    fi
    say owner "$(held owner)"
    say owner_name "$(held owner-name)"
    say version "$(held version)"
    [ "$step" != look ] || { look; return; }
    [ "$(held owner)" = "$owner" ] || return 0
    case $step in
    configure)
        lock
        undo || [ "$force" = true ] || fail "${problem% }; to go on without it, use host upgrade --force"
        { put deconfigure "$deconfigure" && put configure "$configure"; } || fail "cannot write in $marker"
        if ! run configure; then
            failure=$problem
            undo || fail "${failure% }; then $problem"
            fail "$failure"
        fi
        printf '%s\n' "$version" >"$marker/version" || fail "cannot write in $marker"
        ;;
    release)
        lock
        undo || fail "$problem"
        rm -r "$marker" || fail "cannot remove $marker"
        ;;
    esac
}

step </dev/null
say end yes
