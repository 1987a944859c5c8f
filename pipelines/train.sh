#!/usr/bin/env bash
# pipelines/train.sh FOLDER: ingest ERA5 from WeatherBench 2, train on it, and score the model.
# Each stage continues where it stopped, so repeat this until it ends with status 0.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=${1:?Name a folder for the data, the model and the scores.}
climop=${CLIMOP:-$root/scripts/climop}
recipe=${RECIPE:-$root/configs/era5-laptop.yaml}
fields=z1000,z850,z500,z250,z50,t850,t500,t250,t50,u850,u500,u250,u50,v850,v500,v250,v50
fields=$fields,q850,q500,sp,t2m,sst,siconc,zs,lsm

"$climop" ingest "${SOURCE:-wb2}" --variables "${VARIABLES:-$fields}" --grid "${GRID:-centred:32x64}" \
  --start "${START:-1990}" --end "${END:-2019}" --out "$work/era5.zarr"
[ -f "$work/model/model.json" ] || "$climop" train "$recipe" --data "$work/era5.zarr" --out "$work/model"
[ -f "$work/scores.nc" ] || "$climop" evaluate --model "$work/model" --data "$work/era5.zarr" --out "$work/scores.nc"
