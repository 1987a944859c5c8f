# ERA5 at 1.5° on one GPU, in a day. Tested for one step on a CPU; it has not been trained to the end.
#   climop ingest wb2 --variables z,t,u,v,q,sp,t2m,u10,v10,sst,siconc,zs,lsm --grid 121x240 \
#     --start 1979 --end 2019 --out era5.zarr
#   climop train configs/era5-gpu.yaml --data era5.zarr --out model
model: {width: 256, depth: 8, inner_latitudes: 96, knots: 16}
minutes: 1440
epochs: 100
step: {clip: 12}  # storms stand out more on a fine grid
batch: 8
learning_rate: 0.002
ema: 0.999
tuning: {share: 0.05, years: 100, members: 8, candidates: 4}
