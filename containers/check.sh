#!/usr/bin/env bash
# Build the image from the Dockerfile and the SIF from the Singularity file, with no registry.
# Then process a scan as an ordinary user, with no network, no home and read-only input, and
# compare the tables with those of the bare install. Root and Boutiques each run it too.
#
#   containers/check.sh BIDS_DIR PARTICIPANT
#
# It needs root, debootstrap, buildah, apptainer and `make install-ants`. BASE_ROOT is a minimal
# Debian 13 that debootstrap has already made. COMPUTE, TORCH_CPU_INDEX, TORCH_CUDA_INDEX, PIP_CERT
# and PIP_FIND_LINKS, if set, are passed on.
set -euo pipefail

source=$(realpath -- "$1") label=${2#sub-}
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
export BUILDAH_ISOLATION=chroot
buildah=(buildah --storage-driver vfs --root "$scratch/storage" --runroot "$scratch/run")

base=${BASE_ROOT:-$scratch/base}
[[ -d $base ]] || debootstrap --variant=minbase trixie "$base"
container=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$container" "$base" /
"${buildah[@]}" config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$container"
"${buildah[@]}" commit --quiet --rm "$container" localhost/base

build=(--build-arg BASE_IMAGE=localhost/base)
for name in PIP_CERT PIP_FIND_LINKS; do
    [[ -z ${!name:-} ]] || build+=(--volume "${!name}:/mnt/$name:ro" --build-arg "$name=/mnt/$name")
done
for name in COMPUTE TORCH_CPU_INDEX TORCH_CUDA_INDEX; do
    [[ ! -v $name ]] || build+=(--build-arg "$name=${!name}")
done
"${buildah[@]}" bud --pull-never "${build[@]}" --tag localhost/braingrade .

mkdir "$scratch"/{in,out,host,owned,launched}
cp -rL "$source"/{dataset_description.json,participants.*,"sub-$label"} "$scratch/in"
chmod -R a+rX "$scratch/in"
chown nobody "$scratch"/{out,launched}
# As Docker runs it when given no user: from root, into the folder of someone whom it does not know.
chown 4321:4321 "$scratch/owned"
"${buildah[@]}" run --volume "$scratch/in:/data:ro" --volume "$scratch/owned:/out" \
    "$("${buildah[@]}" from --pull-never localhost/braingrade)" braingrade /data /out participant
[[ -s $scratch/owned/sub-$label.html && -z $(find "$scratch/owned" ! -uid 4321) ]]

"${buildah[@]}" push --quiet --disable-compression localhost/braingrade "oci-archive:$scratch/image.tar"
rm -rf "$scratch/storage"

sif=$scratch/braingrade.sif
APPTAINER_CACHEDIR=$scratch/cache apptainer build \
    --build-arg bootstrap=oci-archive --build-arg "image=$scratch/image.tar" "$sif" Singularity
apptainer inspect --helpfile "$sif" | grep 'not a medical device'
apptainer inspect --labels "$sif" | grep 'Name: braingrade'

echo 'raise SystemExit("a package of the host was imported")' > "$scratch/host/numpy.py"
models=(--model oasis1grading oasis1patchnet lifespan)
(cd "$scratch" && setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/nonexistent \
    apptainer run --unsquash --containall --no-home --net --network none --env PYTHONPATH=/host \
    --bind "$scratch/in:/data:ro,$scratch/out:/out,$scratch/host:/host:ro" \
    "$sif" /data /out participant "${models[@]}")
.venv-ants/bin/braingrade "$scratch/in" "$scratch/bare" participant "${models[@]}"

cat > "$scratch/asked.json" << END
{"bids_dir": "$scratch/in", "output_dir": "$scratch/launched/out", "analysis_level": "participant"}
END
# Boutiques calls this, so that the SIF runs as an ordinary user here too.
cat > "$scratch/host/apptainer" << END
#!/bin/sh
exec setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/nonexistent $(command -v apptainer) "\$@"
END
chmod +x "$scratch/host/apptainer"
project=$PWD
(cd "$scratch/launched" && PATH=$scratch/host:$PATH APPTAINER_UNSQUASH=1 "$project/.venv-ants/bin/bosh" exec launch \
    --force-apptainer --no-pull --skip-data-collection --imagepath "$sif" "$project/boutiques.json" "$scratch/asked.json")
cmp "$scratch"/{bare,launched/out}/"sub-$label/anat/sub-${label}_seg-braincolor_morph.tsv"

tables=$(cd "$scratch/bare" && find "sub-$label" -name '*.tsv')
[[ -n $tables && -s $scratch/out/sub-$label.html ]]
for table in $tables; do
    cmp "$scratch/bare/$table" "$scratch/out/$table"
done
# A test compares these with the files, so that no change to them goes unchecked.
sha256sum Dockerfile .dockerignore Singularity > containers/checked.sha256
echo "The $(du -m "$sif" | cut -f1) MB SIF gives the same $(wc -w <<< "$tables") tables as the bare install."
