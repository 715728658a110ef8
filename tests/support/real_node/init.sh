# Process 1 of the emulated node. Its files are in /node, and QEMU's network is 10.0.2.0/24.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t cgroup2 none /sys/fs/cgroup
mount --make-rshared /
modprobe -a virtio_net overlay bridge veth

hostname localhost
echo '127.0.0.1 localhost' >/etc/hosts
: >/etc/resolv.conf
card=$(ls /sys/class/net | grep -vx lo)
ip link set lo up
ip link set "$card" up
ip address add 10.0.2.15/24 dev "$card"
ip route add default via 10.0.2.2
iptables -t nat -A POSTROUTING -s 10.88.0.0/24 -o "$card" -j MASQUERADE

# Answers 404 to everything: a registry without images, and a target for probes that must fail.
/node/busybox httpd -p 127.0.0.1:5000 -h /srv

mkdir -p /run/dbus /etc/cni/net.d
printf '[Login]\nInhibitDelayMaxSec=60\n' >/etc/elogind/logind.conf
dbus-uuidgen --ensure=/etc/machine-id
dbus-daemon --system
/lib/elogind/elogind --daemon
cp /node/cni.json /etc/cni/net.d/pods.conf
containerd --config /node/containerd.toml >/var/log/containerd.log 2>&1 &
for image in /node/images/*.tar; do
    until ctr -n k8s.io images import "$image"; do sleep 1; done
done
kubelet --config /node/kubelet.json --kubeconfig /node/kubeconfig --node-ip 10.0.2.15 &

# Each line on the second serial port is a command.
while read -r command; do sh -c "$command" </dev/null; done </dev/ttyS1
