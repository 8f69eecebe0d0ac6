#!/boot/busybox sh
# A guest's first process. $node and $rails come from the kernel's command line.
box=/boot/busybox
$box mount -t proc proc /proc
$box mount -t sysfs sysfs /sys
$box mount -t devtmpfs devtmpfs /dev
for module in /boot/modules/*; do $box insmod "$module"; done
$box mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 usr /usr
export PATH=/usr/sbin:/usr/bin
$box hostname "node$node"
$box ip link set lo up
$box ip address add 10.0.2.15/24 dev eth0
$box ip link set eth0 up
for rail in $($box seq 0 $((rails - 1))); do
    nic=eth$((rail + 1))
    $box ip address add "10.77.$rail.$node/24" dev $nic
    $box ip link set $nic mtu 4200 up
    rdma link add "rxe$rail" type rxe netdev $nic
done
echo "0 65535" >/proc/sys/net/ipv4/ping_group_range  # 9p drops the capability on ping
ulimit -l unlimited
/usr/sbin/sshd -e
# It returns before it listens, and writes this file after.
until [ -e /run/sshd.pid ]; do $box sleep 0.1; done
echo ready-for-logins
# Waiting, not sleeping, so that orphans are reaped.
$box sleep 2147483647 &
wait
