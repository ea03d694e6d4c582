#!/bin/bash
# Two ranks are the scheduler and the client, and the rest are workers:
#   RANKS=34 ./mpi.sh kmeans rows.zarr --k 100 --out run.zarr
set -eu

# Open MPI would otherwise confine each worker's threads to one core.
exec mpirun -np "${RANKS:-4}" --bind-to none \
    daskcluster "$1" --cluster mpi --checkpoint checkpoint "${@:2}"
