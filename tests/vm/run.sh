#!/bin/bash
# Runs the shipped systemd unit in a Debian VM with no network, on the kernel's vivid and snd-aloop
# drivers. Needs root, qemu-system-x86, debootstrap and e2fsprogs. `make test-vm` calls it.
set -euo pipefail
work_directory=${VM_DIRECTORY:-$HOME/.cache/monitor-vm}
root=$work_directory/root
# Kernels compiled for a generic CPU are valid in the VM, where compiling takes very long.
numba_cpu=NUMBA_CPU_NAME=generic

if [ ! -e "$root/vmlinuz" ]; then
    debootstrap --variant=minbase \
        --include=alsa-utils,dbus,kmod,linux-image-amd64,systemd-sysv,udev,v4l-utils bookworm "$root"
    chroot "$root" useradd --system --home-dir /var/lib/monitor --shell /usr/sbin/nologin monitor
fi

# The interpreter must be outside the home directories, which the unit hides.
if [ ! -e "$root/opt/monitor" ]; then
    cp -a "$(.venv/bin/python -c 'import sys; print(sys.base_prefix)')/." "$root/opt/monitor-python"
    chroot "$root" /opt/monitor-python/bin/python3 -m venv --without-pip /opt/monitor
fi
"$UV" pip install --quiet --python .venv --link-mode copy --reinstall-package broadcast-monitor \
    --target "$(echo "$root"/opt/monitor/lib/python3*/site-packages)" .
sed '1c#!/opt/monitor/bin/python' .venv/bin/monitor | install /dev/stdin "$root/opt/monitor/bin/monitor"
# The image keeps whole seconds only, and both caches compare modification times.
find "$root/opt/monitor/lib" -path '*/site-packages/monitor/*.py' -exec touch -d "@$(date +%s)" {} +
# The unit mounts /opt read-only, so each process would compile its imports again.
chroot "$root" /opt/monitor/bin/python -m compileall -qq -x '/tests?/' /opt/monitor{,-python}/lib

install -m 644 deploy/systemd/monitor.service "$root/etc/systemd/system/"
install -m 644 -D -t "$root/etc/monitor" tests/vm/monitor.yaml tests/vm/guest.py
echo "$numba_cpu" > "$root/etc/monitor/secrets"
unshare --mount-proc="$root/proc" chroot "$root" env -i "$numba_cpu" \
    NUMBA_CACHE_DIR=/var/cache/monitor/numba /opt/monitor/bin/python /etc/monitor/guest.py prepare
chroot "$root" chown -R monitor: /var/cache/monitor

rm -f "$work_directory/disk.img"
mke2fs -q -t ext4 -d "$root" "$work_directory/disk.img" 4G
guest_command="/opt/monitor/bin/python /etc/monitor/guest.py check"
# With -icount, guest time follows the instruction count, so a slow host misses no deadline.
timeout 1h qemu-system-x86_64 -icount shift=0 -cpu Nehalem -m 2G -nic none -no-reboot \
    -display none -serial "file:$work_directory/console.log" \
    -drive "file=$work_directory/disk.img,format=raw,if=virtio" \
    -kernel "$root/vmlinuz" -initrd "$root/initrd.img" \
    -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.run=\"$guest_command\" \
systemd.run_success_action=poweroff systemd.run_failure_action=poweroff \
systemd.default_timeout_start_sec=30min systemd.journald.forward_to_console=1 mitigations=off"
grep -a "check:" "$work_directory/console.log"
grep -aq "check: all passed" "$work_directory/console.log"
