#!/bin/bash
# A small job for the scheduler, which submits each worker as a job of its own:
#   sbatch slurm-jobqueue.sh kmeans rows.zarr --k 100 --out run.zarr --workers 20
#SBATCH --job-name=daskcluster
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

exec daskcluster "$1" --checkpoint checkpoint --requeue \
    --cluster slurm --workers 2 --threads 2 --memory-limit 4GB \
    --cluster-option walltime=02:00:00 "${@:2}"
