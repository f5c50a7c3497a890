#!/usr/bin/env bash
# Usage: rootfs.sh DIR PROGRAM...
# Lays out an image's whole file system in DIR: the programs, the libraries that they load, the
# system's CA certificates and one user. There is no shell and no package manager.
set -euo pipefail
root=$1
shift

for program in "$@"; do
    install -D "$program" "$root/usr/bin/${program##*/}"
    # ldd fails for a static program.
    { ldd "$program" 2>/dev/null || true; } | awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' |
        while read -r library; do install -D "$library" "$root$library"; done
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
echo 'tamis:x:65532:65532::/tmp:/nonexistent' >"$root/etc/passwd"
echo 'tamis:x:65532:' >"$root/etc/group"
# Modes, unlike owners, are kept by every image builder. A new Docker volume takes its folder's.
install -d -m 1777 "$root"/{tmp,data,cache}
