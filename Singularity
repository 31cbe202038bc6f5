# The Dockerfile's image as a SIF: apptainer build braingrade.sif Singularity
Bootstrap: {{ bootstrap }}
From: {{ image }}

%arguments
    bootstrap=docker-daemon
    image=braingrade:0.2.0

%runscript
    exec /opt/braingrade/bin/python -I /opt/braingrade/bin/braingrade "$@"

%labels
    Name braingrade
    Version 0.2.0
    Licence Apache-2.0 (code); non-commercial research only (weights)

%help
    braingrade finds the signature of Alzheimer's disease in T1-weighted MRI.
    It is research software, not a medical device. It needs no network.

        apptainer run --cleanenv -B BIDS_DIR:/data:ro -B OUT_DIR:/out braingrade.sif \
            /data /out participant

    Add --nv for a GPU, with the image that was built for CUDA.
    "apptainer run braingrade.sif --help" lists the levels and the options.
