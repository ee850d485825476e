#!/usr/bin/env bash
# The programs of a one-node cluster. node.rs runs this in an empty folder and in private Linux namespaces.
# Pods reach the API server and nothing beyond the node. There is no kube-proxy: see dns.py.
# Usage: node.sh node IMAGES, then node.sh api-server [FLAG]...
set -euo pipefail

api=10.96.0.1 # The address of the `kubernetes` Service, which the API server simply owns.
node=10.244.0.1

isolate() {
  hostname node
  mount --make-rshared /
  for private in /run /var/lib /var/log; do mount -t tmpfs none $private; done
  # The kubelet sets these for the whole machine. Let it write to copies.
  for tunable in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max*}}; do
    cat "$tunable" >"/run/${tunable##*/}"
    mount --bind "/run/${tunable##*/}" "$tunable"
  done
  # A bridge with no MAC address of its own borrows a pod's, and the others lose the node for 30 s when that pod ends.
  ip -batch - <<END
link set lo up
address add $api/32 dev lo
link add pods up address 02:00:00:00:00:01 type bridge
address add $node/24 dev pods
END
}

credentials() {
  # One certificate for every role. rustls refuses a server whose own is marked as an authority.
  openssl req -x509 -config /dev/null -newkey rsa:2048 -nodes -days 1 -subj /O=system:masters/CN=admin \
    -addext "subjectAltName=IP:$api" -keyout key.pem -out cert.pem
  kubectl config set-cluster node --server "https://$api" --certificate-authority cert.pem
  kubectl config set-credentials admin --client-certificate cert.pem --client-key key.pem
  kubectl config set-context node --cluster node --user admin
  kubectl config use-context node
}

runtime() {
  mkdir cni
  cat >cni/pods.conf <<END
{
  "cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "pods",
  "ipam": {"type": "host-local", "subnet": "${node%.*}.0/24", "gateway": "$node", "routes": [{"dst": "$api/32"}]}
}
END
  cat >containerd.toml <<END
version = 2
root = "$PWD/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:test"
  # What a machine that is itself a container may lack.
  disable_apparmor = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$PWD/cni"
END
  containerd --config containerd.toml &>containerd.log &
  until ctr version &>/dev/null; do sleep 0.2; done
  for image in "$1"/*.tar; do ctr --namespace k8s.io images import "$image"; done
}

agents() {
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
readOnlyPort: 10255
clusterDNS: [$node]
clusterDomain: cluster.local
authentication: {x509: {clientCAFile: $PWD/cert.pem}}
syncFrequency: 5s # How soon a changed ConfigMap is mounted.
# Leave the machine as it is, however full its disk.
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
END
  local common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
  kube-controller-manager "${common[@]}" --root-ca-file cert.pem --service-account-private-key-file key.pem \
    --kube-api-qps 200 --node-monitor-grace-period 10m &>controller-manager.log &
  kube-scheduler "${common[@]}" &>scheduler.log &
  kubelet --kubeconfig "$KUBECONFIG" --config kubelet.yaml --node-ip $node &>kubelet.log &
  kubectl proxy --port 8001 &>proxy.log &
  python3 "$(dirname "$0")/dns.py" $node http://127.0.0.1:8001 &>dns.log &
}

case $1 in
node)
  isolate
  credentials
  etcd --data-dir /run/etcd --experimental-watch-progress-notify-interval 1s &>etcd.log &
  echo "ready for the API server"
  runtime "$2"
  until kubectl get --raw /readyz &>/dev/null; do sleep 0.5; done
  agents
  wait -n || tail -n 5 ./*.log >&2
  ;;
# Apart from the rest, so that a test can end it.
api-server)
  exec kube-apiserver --etcd-servers http://127.0.0.1:2379 --authorization-mode RBAC \
    --secure-port 443 --advertise-address $node --service-cluster-ip-range $api/24 \
    --tls-cert-file cert.pem --tls-private-key-file key.pem --client-ca-file cert.pem \
    --kubelet-client-certificate cert.pem --kubelet-client-key key.pem --kubelet-preferred-address-types InternalIP \
    --service-account-issuer "https://$api" --service-account-key-file key.pem \
    --service-account-signing-key-file key.pem --enable-aggregator-routing "${@:2}"
  ;;
esac
