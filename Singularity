# The Dockerfile's image as a SIF: apptainer build braingrade.sif Singularity
Bootstrap: {{ bootstrap }}
From: {{ image }}

%arguments
    bootstrap=docker-daemon
    image=braingrade:0.4.0

%runscript
    exec /opt/braingrade/bin/braingrade "$@"

%labels
    Name braingrade
    Version 0.4.0
    Licence Apache-2.0 (code); non-commercial research only (weights)

%help
    braingrade finds the signature of Alzheimer's disease in T1-weighted MRI.
    It is research software, not a medical device. It needs no network.

        apptainer run --cleanenv -B BIDS_DIR:/data:ro -B OUT_DIR:/out braingrade.sif \
            /data /out participant

    For a GPU, take the image that was built for CUDA, and add
    --nv --env CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES
    "apptainer run braingrade.sif --help" lists the levels and the options.
