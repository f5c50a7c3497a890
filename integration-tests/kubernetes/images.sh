#!/usr/bin/env bash
# Usage: images.sh TAMIS_PROGRAM DIR
# Assembles the two images that run.sh needs, as DIR/tamis.tar and DIR/tools.tar, with no container
# engine. The first has the file system of deploy/Dockerfile. The second adds a shell and the minio
# that is on PATH.
set -euo pipefail
program=${1:?give the path of a built tamis} out=${2:?give a folder for the images}
rootfs=$(dirname "${BASH_SOURCE[0]}")/../../deploy/rootfs.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Takes a name, and programs.
assemble() {
    local name=$1 image=$work/image-$1
    "$rootfs" "$image/root" "${@:2}"
    tar -C "$image/root" --owner=0 --group=0 -cf "$image/layer.tar" .
    cat >"$image/config.json" <<END
{"architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')", "os": "linux",
 "config": {"Env": ["PATH=/usr/bin", "TAMIS_STORE=/data", "TAMIS_CACHE_DIR=/cache"],
            "User": "65532:65532", "Entrypoint": ["tamis"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum "$image/layer.tar" | cut -d' ' -f1)"]}}
END
    echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"localhost/$name:test\"], \"Layers\": [\"layer.tar\"]}]" \
        >"$image/manifest.json"
    tar -C "$image" -cf "$out/$name.tar" manifest.json config.json layer.tar
}

tools=()
for tool in minio bash cat mkdir sleep; do
    tools+=("$(type -P "$tool")") || { echo "$tool is not on PATH" >&2; exit 1; }
done
mkdir -p "$out"
strip -o "$work/tamis" "$program"
assemble tamis "$work/tamis"
assemble tools "$work/tamis" "${tools[@]}"
ls -l "$out"/{tamis,tools}.tar
