#!/usr/bin/env bash
# Packs the images that the suite runs: Flink with the test job, the caller's operator jars, and a `probe` binary.
# Usage: images.sh OUT CACHE PROBE CLASSPATH OPERATOR_VERSION. Writes an archive of each image into OUT.
set -euo pipefail
mkdir -p "$1" "$2"
out=$(realpath "$1") cache=$(realpath "$2") probe=$(realpath "$3") operator_version=$5
IFS=: read -ra classpath <<<"$4"
# shellcheck disable=SC2068 # An entry may end in *.
mapfile -t operator_jars < <(realpath ${classpath[@]})
cd "$(dirname "$0")"

# shellcheck source=tests/support/node/buildah.sh
source ../support/node/buildah.sh "$out"

flink_version=1.20.3
# These JVMs are many and short-lived, so a cheap start matters most. A Service's address is its pod's, so it changes.
java_options='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC'
java_options+=' -XX:-PrintWarnings -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote'
java_options+=' -Dsun.net.inetaddr.ttl=1 -Dsun.net.inetaddr.negative.ttl=0'

# copy_libraries ROOT PROGRAM...: the shared libraries of this machine that the programs need.
copy_libraries() {
  { ldd "${@:2}" 2>/dev/null || true; } |
    awk -v root="$1" '/\(0x/ && $(NF - 1) ~ /^\// && !index($0, root) {print $(NF - 1)}' |
    sort -u | xargs --no-run-if-empty cp --dereference --parents --target-directory "$1"
}

# Apache publishes the distribution's jars in one Python package, and its scripts in another.
download_flink() {
  local into=$out/download
  python3 -m venv "$into"
  "$into/bin/pip" download --quiet --no-deps --dest "$into" "apache-flink-libraries==$flink_version"
  "$into/bin/pip" install --quiet --no-deps --only-binary :all: --python-version 3.11 --target "$into/packages" \
    "apache-flink==$flink_version"
  tar --extract --file "$into"/apache*libraries*.tar.gz --directory "$into" --strip-components 2 --no-same-owner \
    --wildcards '*/deps/bin' '*/deps/lib'
  mkdir -p "$into/flink/"{lib,log,plugins}
  cp -r "$into/bin/bash-java-utils.jar" "$into/packages/pyflink/bin"
  cp -r "$into/packages/pyflink/"{bin,conf} "$into/flink"
  cp "$into/lib/"{flink-dist,log4j}-* "$into/flink/lib"
  chmod +x "$into/flink/bin/"*
  mv "$into/flink" "$1"
}

# What both Java images hold: a JRE, bash, busybox and the test job.
java_root() {
  mkdir -p "$1/"{bin,etc,opt/jobs,usr/bin} "$out/classes"
  mkdir --mode 1777 "$1/tmp"
  jlink --add-modules java.se,jdk.crypto.ec,jdk.management,jdk.unsupported,jdk.zipfs --output "$1/opt/java"
  "$1/opt/java/bin/java" -Xshare:dump >/dev/null
  cp /bin/bash /bin/busybox "$1/bin"
  for applet in $(/bin/busybox --list); do ln -s /bin/busybox "$1/usr/bin/$applet"; done
  copy_libraries "$1" /bin/bash "$1/opt/java/lib/"{server/libjvm,libjli,libzip,libnet}.so
  printf '%s\n' root:x:0:0::/tmp:/bin/bash flink:x:9999:9999::/tmp:/bin/bash >"$1/etc/passwd"
  javac -Xlint:all,-path,-classfile -Werror -proc:none -cp "$flink/lib/*" -d "$out/classes" Counter.java
  jar --create --file "$1/opt/jobs/counter.jar" --main-class Counter -C "$out/classes" .
}

# save_java_image NAME:TAG: that root, with the files of $out/NAME added.
save_java_image() {
  [[ -d $out/java ]] || java_root "$out/java"
  cp --archive --link "$out/java/." "$out/${1%:*}"
  chmod +x "$out/${1%:*}/docker-entrypoint.sh"
  build "$1" --file - "$out/${1%:*}" <<END
FROM scratch
COPY . /
ENV PATH=/opt/java/bin:/opt/flink/bin:/usr/bin:/bin FLINK_HOME=/opt/flink JAVA_TOOL_OPTIONS="$java_options"
END
  save "$1"
}

# Flink's pods and the chart's name the entry point of the official images, so ours are in the same place.
flink_image() {
  mkdir -p "$out/flink/opt"
  cp -r "$flink" "$out/flink/opt/flink"
  cp flink-entrypoint.sh "$out/flink/docker-entrypoint.sh"
  save_java_image "flink:$flink_version"
}

operator_image() {
  local root=$out/flink-kubernetes-operator
  mkdir -p "$root/opt/flink/plugins" "$root/opt/operator"
  cp "${operator_jars[@]}" "$root/opt/operator"
  cp operator-entrypoint.sh "$root/docker-entrypoint.sh"
  save_java_image "flink-kubernetes-operator:$operator_version"
}

# The binary as it is, with its libraries, so that a debug build will do.
probe_image() {
  install -D "$probe" "$out/probe/probe"
  copy_libraries "$out/probe" "$probe"
  build operator-probe:test --file - "$out/probe" <<'END'
FROM scratch
COPY . /
USER 65532:65532
ENTRYPOINT ["/probe"]
END
  save operator-probe:test
}

exec {lock}>"$cache/lock"
flock "$lock"
flink=$cache/flink-$flink_version
[[ -d $flink ]] || download_flink "$flink"

inputs=$(cksum ./*.sh Counter.java "${operator_jars[@]}" && echo "$operator_version")
if [[ $inputs != "$(cat "$cache/inputs" 2>/dev/null)" ]]; then
  flink_image
  operator_image
  mv "$out/"flink*.tar "$cache"
  echo "$inputs" >"$cache/inputs"
fi
cp "$cache/"*.tar "$out"
probe_image
save_pause_image
