#!/bin/sh
# Prints the path of the Debian root that lies under forkpen in its container image, which it makes the first time. It
# has what the Debian package depends on. Remove the file to get newer packages. Usage: image-root.sh ARCH
set -eu
cd "$(dirname "$0")/.."
bootstrap=$PWD/internal/image/debian/bootstrap
depends=$(sed -n 's/^Depends: //p' deploy/debian/control | tr -d ' ')
out=$PWD/.cache/image/root-$1-$({ echo "$depends" && cat scripts/image-root.sh; } | sha256sum | cut -c1-12).tar

if [ ! -f "$out" ]; then
	scripts/packages.sh run
	echo "Making a Debian root in $out" >&2
	mkdir -p .cache/image
	work=$(mktemp -d)
	trap 'rm -rf "$work" "$out.$$"' EXIT
	chmod 755 "$work"
	cat "$bootstrap"/keys/*.asc >"$work/keys.asc"
	cat >"$work/customize" <<'END'
#!/bin/sh
set -eu
cd "$1"
# Nothing of the machine that built it stays.
: >etc/hostname
: >etc/resolv.conf
rm -f etc/apt/apt.conf.d/99mmdebstrap etc/dpkg/dpkg.cfg.d/99mmdebstrap
: >etc/apt/sources.list
chroot . useradd --uid 65532 --user-group --home-dir /var/lib/forkpen --shell /usr/sbin/nologin --key UID_MAX=65532 --key GID_MAX=65532 --key SUB_UID_COUNT=0 --key SUB_GID_COUNT=0 forkpen
mkdir -m 700 var/lib/forkpen
find usr/share/doc -mindepth 2 ! -type d ! -name copyright -delete
rm -rf usr/share/info/* usr/share/locale/* usr/share/man/*
find . -xdev -type f -perm /6000 -exec chmod ug-s {} +
END
	chmod 755 "$work/customize"
	mirror=${FORKPEN_DEBIAN_MIRROR:-}
	# No file is newer than this, so the same packages give the same bytes.
	SOURCE_DATE_EPOCH=315532800 mmdebstrap --quiet --variant=apt --format=tar --architectures="$1" --keyring="$work/keys.asc" \
		--dpkgopt=force-unsafe-io --skip=output/dev --include="$depends,passwd" --customize-hook="$work/customize" \
		trixie - ${mirror:+"${mirror%% *}"} >"$out.$$"
	mv "$out.$$" "$out"
fi
echo "$out"
