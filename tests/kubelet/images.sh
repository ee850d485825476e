#!/usr/bin/env bash
# Builds the project's Dockerfile and the stand-in operator, pulling nothing.
# Usage: images.sh OUT CACHE. Writes an archive of each image into OUT; cargo's output stays in CACHE.
set -euo pipefail
mkdir -p "$1" "$2"
out=$(realpath "$1") cache=$(realpath "$2")
cd "$(dirname "$0")"

# shellcheck source=tests/support/node/buildah.sh
source ../support/node/buildah.sh "$out"
save_pause_image

# Both helper images are shells around this machine's /usr, which is mounted into them.
mkdir -p "$out/root/"{etc,opt,tmp,usr}
for link in bin lib lib64; do ln -sfn "usr/$link" "$out/root/$link"; done
cp /bin/busybox stand_in.py "$out/root/opt"

# As in the real chart, the tag is a commit hash, so the chart's label gives the version.
build stand-in:0000000 --file - "$out" <<'END'
FROM scratch
COPY root /
ENTRYPOINT ["/opt/busybox", "sleep", "inf"]
END
save stand-in:0000000

build builder:test --file - "$out" <<'END'
FROM localhost/stand-in:0000000
ENV PATH=/toolchain/bin:/usr/bin CARGO_HOME=/cargo CARGO_NET_OFFLINE=true
END

build operator-probe:test --build-arg BUILDER=localhost/builder:test \
  --volume /usr:/usr:ro --volume /etc/alternatives:/etc/alternatives:ro \
  --volume "$(rustc --print sysroot):/toolchain:ro" --volume "${CARGO_HOME:-$HOME/.cargo}:/cargo" \
  --volume "$cache:/src/target" ../..
save operator-probe:test
echo "The image is $(gzip <"$out/operator-probe.tar" | wc -c) bytes compressed"
