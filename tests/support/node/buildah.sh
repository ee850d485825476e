#!/usr/bin/env bash
# Functions that make images for the node, pulling nothing.
# Usage: source buildah.sh OUT, where OUT is an absolute path. The image NAME:TAG is saved as OUT/NAME.tar.
images=$1

store() { buildah --root "$images/store" --runroot "$images/run" --storage-driver vfs "$@"; }
build() { store build --quiet --isolation chroot --pull-never --tag "localhost/$1" "${@:2}" >/dev/null; }
save() { store push --quiet "localhost/$1" "docker-archive:$images/${1%:*}.tar:localhost/$1"; }

# The image of each pod's sandbox, which every node needs.
save_pause_image() {
  install -D /bin/busybox "$images/pause/busybox"
  build pause:test --file - "$images/pause" <<'END'
FROM scratch
COPY busybox /
ENTRYPOINT ["/busybox", "sleep", "inf"]
END
  save pause:test
}
