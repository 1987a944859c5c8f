# The bundled model `era5-surface`, part 2 of 2: fine-tuning on two months of ERA5. To rebuild it,
# with gcm.zarr from starter-2.yaml and 6-hourly files of msl and vo850 at 2.5°:
#   climop ingest FILES... --grid 48x96 --out era5.zarr
#   climop train configs/era5-surface-1.yaml --data gcm.zarr --out era5-surface-1
#   climop train configs/era5-surface-2.yaml --data era5.zarr --from era5-surface-1 --out era5-surface
name: era5-surface
caveats:
  - era5-surface learned from a simplified simulation, then from two months of ERA5 (December 2025 and January 2026).
  - It knows two fields and northern winter only. Do not use it for decisions.
data: {start: 2025-12-01, end: 2026-01-31, validation: 0}
stages:
  - {share: 0.6, loss: l2}
  - {share: 0.4, loss: l2, lengths: [4, 8], gradient_steps: 4}
step: {clip: null}
steps: 600
learning_rate: 0.003
tuning: {share: 0.6, years: 3}
