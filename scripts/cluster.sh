#!/bin/sh
# Makes .cache/cluster, which has the programs of the tests' Kubernetes cluster. They start it themselves.
set -eu
cd "$(dirname "$0")/.."

scripts/packages.sh cluster
scripts/conda.sh cluster kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 kubernetes-helm etcd >/dev/null
scripts/conda.sh coredns coredns >/dev/null
scripts/postgres.sh
scripts/s3.sh

# These are unpacked and not installed, which would start a containerd for the whole machine.
unpacked=$PWD/.cache/cluster/debian
[ ! -d "$unpacked" ] || exit 0
packages='containerd runc containernetworking-plugins busybox-static'
echo "Unpacking these system packages into $unpacked: $packages" >&2
work=$(mktemp -d "$unpacked.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
# shellcheck disable=SC2086 # one word for each package
fetch() { apt-get download -qq -o APT::Sandbox::User=root $packages; }
fetch || { apt-get update -qq && fetch; }
for package in *.deb; do
	dpkg-deb --extract "$package" root
done
mv root "$unpacked"
