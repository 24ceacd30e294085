#!/bin/sh
# Installs the system packages that a job needs and this machine lacks, and
# names them first. Usage: packages.sh run|test|bench|lint|dist|host|cluster|vm...
set -eu
PATH=$PATH:/usr/sbin:/sbin

missing=
need() { # PROGRAM PACKAGE
	command -v "$1" >/dev/null || missing="$missing $2"
}

for job; do
	case $job in
	run | test)
		need mmdebstrap mmdebstrap
		need mount mount
		need mkfs.ext4 e2fsprogs
		[ "$job $(id -u)" = "run 0" ] || need newuidmap uidmap
		[ "$job" = run ] || need pebble pebble
		[ "$job" = run ] || need ssh openssh-client
		[ "$job" = run ] || need chromium 'chromium fonts-liberation fonts-dejavu-core'
		;;
	bench)
		need runc runc
		need bwrap bubblewrap
		;;
	lint)
		need shellcheck shellcheck
		;;
	dist)
		need zip zip
		need dpkg-deb dpkg
		;;
	cluster)
		need nft nftables
		need ip iproute2
		need nsenter util-linux
		;;
	vm)
		need qemu-system-x86_64 qemu-system-x86
		;;
	host)
		need qemu-system-x86_64 qemu-system-x86
		need ssh openssh-client
		need fakeroot fakeroot
		;;
	esac
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
	echo "These packages are needed; install them and run this again:$missing" >&2
	exit 1
fi
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
echo "Installing these system packages with ${as_root:+$as_root }apt-get:$missing" >&2
# One unreachable source of other software must not stop us.
$as_root apt-get update -qq || true
# shellcheck disable=SC2086 # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
