#!/bin/sh
# Makes what the tests need from the package registries. .cache/seed is a home that has base, the interpreter and
# browser. With the argument "long" it has desktop too, and .cache/seed-agent also has dev, and a real agent with Rust.
# With "vm", .cache/seed-vm has docker too, and the kernel of VMs.
set -eu
cd "$(dirname "$0")/.."
forkpen=$PWD/bin/forkpen seed=$PWD/.cache/seed

unset FORKPEN_URL FORKPEN_API_KEY FORKPEN_SERVER
export FORKPEN_CONFIG=/dev/null XDG_CONFIG_HOME="$seed.config" FORKPEN_HOME="$seed" FORKPEN_LISTEN=127.0.0.1:0 FORKPEN_NO_LIMITS=1
trap '"$forkpen" shutdown' EXIT
build() {
	built=$("$forkpen" template build --json "$1")
	echo "$built" >"$seed/$1.json"
}
build base
build code-interpreter-v1 & # each installs its packages on one core
build browser
wait $!
[ -n "${1-}" ] || exit 0
[ "$1" = vm ] || build desktop
"$forkpen" shutdown

FORKPEN_HOME=$seed-agent
[ "$1" = long ] || FORKPEN_HOME=$seed-vm
if ! cmp -s "$seed/base.json" "$FORKPEN_HOME/base.json"; then
	rm -rf "$FORKPEN_HOME"
	mkdir -m 700 "$FORKPEN_HOME"
	cp "$seed/forkpen.db" "$seed/base.json" "$FORKPEN_HOME"
	cp -Rl "$seed/blobs/." "$FORKPEN_HOME/blobs"
fi
if [ "$1" = vm ]; then
	[ -e "$FORKPEN_HOME/kernel" ] || "$forkpen" kernel install >/dev/null
	"$forkpen" template build docker >/dev/null
	exit
fi
# This machine's registries may be a company's mirrors, with private addresses and a CA of their own.
# shellcheck disable=SC2016 # apt expands it
FORKPEN_ALLOW_PRIVATE=$({ apt-get indextargets --no-release-info --format '$(REPO_URI)' || true; npm config get registry; } |
	sed -n 's|^http://\([^/:@]*\)/.*|\1:80|p; s|^https://\([^/:@]*\)/.*|\1:443|p; s|^https*://\([^/@]*:[0-9]*\)/.*|\1|p' | sort -u | paste -sd ,)
export FORKPEN_ALLOW_PRIVATE
if cat /usr/local/share/ca-certificates/*.crt >"$seed.pem" 2>/dev/null; then
	export FORKPEN_UPSTREAM_CA="$seed.pem"
fi
"$forkpen" template build dev >/dev/null
git init -q "$FORKPEN_HOME.repo"
cd "$FORKPEN_HOME.repo"
echo '[workspace]' >Cargo.toml
git add Cargo.toml
git -c user.name=forkpen -c user.email=forkpen@localhost -c commit.gpgSign=false commit -q --allow-empty -m Rust
"$forkpen" agent claude --prepare --setup '' >/dev/null
