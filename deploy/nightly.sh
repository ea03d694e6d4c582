#!/bin/bash
# Run the job in a settings file once for today. A second call carries on, or finds it done.
#   ./nightly.sh nightly.toml
set -eu
cd "$(dirname "$1")"
day=$(date +%F)

# The data changes from day to day, so each day has its own checkpoint.
exec daskcluster select-k --config "$(basename "$1")" \
    --checkpoint "checkpoints/$day" --out "runs/$day.zarr" --json
