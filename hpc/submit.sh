#!/usr/bin/env bash
# Submit a SLURM job array over a dataset's participants, and a group job that follows it.
#
#   hpc/submit.sh BIDS_DIR OUT_DIR [options of the participant level]
#
# BRAINGRADE     the command; for a container, "apptainer run braingrade.sif"
# PER_TASK       participants in each task of the array (10)
# CPU_JOB        sbatch options for the array and the group job
# GPU_JOB        sbatch options for a job that grades what the array has only preprocessed
# GROUP_OPTIONS  options of the group level
set -euo pipefail

if (($# < 2)); then
    sed -n '2,10s/^# \?//p' "$0" >&2
    exit 64
fi
bids=$(realpath -- "$1") out=$(realpath -m -- "$2")
shift 2
read -ra braingrade <<< "${BRAINGRADE:-braingrade}"
read -ra cpu_job <<< "${CPU_JOB:---cpus-per-task=1 --mem=4G --time=60}"
read -ra gpu_job <<< "${GPU_JOB:-}"
read -ra group_options <<< "${GROUP_OPTIONS:-}"
per_task=${PER_TASK:-10}

if [[ " $* " == *" --participant"[-_]label* ]]; then
    echo "The array sets --participant-label itself. Select with --bids-filter-file." >&2
    exit 64
fi

# Wrong options are refused here, once, rather than in every task. The list is fixed now, so that
# participants who arrive while the array waits do not shift it.
plan=$("${braingrade[@]}" "$bids" "$out" participant --dry-run "$@" --device cpu)
mkdir -p "$out/logs/slurm"
list=$(mktemp "$out/logs/slurm/participants.XXXXXX")
awk -F '\t' 'NR > 1 && $3 != "skip" { sub("/.*", "", $1); print $1 }' <<< "$plan" | sort -u > "$list"
last=$((($(wc -l < "$list") - 1) / per_task))

# Apptainer's --cleanenv would drop the variables that say which cards, cores and memory a job has.
read -rd '' preamble << 'END' || true
#!/usr/bin/env bash
: "${CUDA_VISIBLE_DEVICES=}"
for name in CUDA_VISIBLE_DEVICES SLURM_{CPUS_PER_TASK,CPUS_ON_NODE,MEM_PER_NODE,MEM_PER_CPU}; do
    [[ -v $name ]] && export "$name" {APPTAINER,SINGULARITY}ENV_"$name=${!name}"
done
END

submit() { # NAME [sbatch options], with the job's commands on stdin
    { echo "$preamble" && cat; } |
        sbatch --parsable --job-name="braingrade-$1" --output="$out/logs/slurm/$1-%j.log" "${@:2}" |
        cut -d ';' -f 1
}

participant=("${braingrade[@]}" "$bids" "$out" participant "$@")
array=("${participant[@]}" ${GPU_JOB:+--preprocess-only --device cpu})
job=$(submit participant "${cpu_job[@]}" --array="0-$last" << END
mapfile -t -s \$((SLURM_ARRAY_TASK_ID * $per_task)) -n $per_task labels < ${list@Q}
exec ${array[*]@Q} --participant-label "\${labels[@]}"
END
)
# afterany: a scan that fails makes its task exit with 65, and must not hold up the rest.
if [[ -n ${GPU_JOB:-} ]]; then
    job=$(submit grade "${gpu_job[@]}" --dependency="afterany:$job" <<< "exec ${participant[*]@Q}")
fi
# The dry run has already checked the dataset, or was told not to.
group=("${braingrade[@]}" "$bids" "$out" group --skip-bids-validation "${group_options[@]}")
submit group "${cpu_job[@]}" --dependency="afterany:$job" <<< "exec ${group[*]@Q}"
