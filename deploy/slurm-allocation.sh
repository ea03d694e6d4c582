#!/bin/bash
# One allocation that requeues itself until the work is done:
#   sbatch slurm-allocation.sh select-k sst.zarr --k 2:20 --out regimes.zarr
#SBATCH --job-name=daskcluster
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Without exec, the signal would stop this shell and never reach daskcluster.
exec daskcluster "$1" --checkpoint checkpoint --requeue "${@:2}"
