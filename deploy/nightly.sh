#!/bin/bash
# Run the job in a settings file once for today. A second call carries on, or finds it done.
#   ./nightly.sh nightly.toml
set -eu
folder=$(dirname "$1")
day=$(date +%F)

# The first night chooses k. Each later one refits the last run, and so keeps the cluster numbers.
job=(select-k)
for run in "$folder"/runs/????-??-??.zarr; do
    if [[ -d $run && $(basename "$run" .zarr) < $day ]]; then
        job=(kmeans --init "$run")
    fi
done

# The data changes from day to day, so each day has its own checkpoint.
exec daskcluster "${job[@]}" --config "$1" \
    --checkpoint "$folder/checkpoints/$day" --out "$folder/runs/$day.zarr" --json
