# Navier-Stokes at viscosity 1e-4, one unit of time in each step.
data: {validation: 0.02, start: 2001-01-11}
model: {arch: fno, width: 32, depth: 4, modes: 12, position: false, norm: false, inner_points: 48}
steps: 3500
batch: 4
learning_rate: 0.006
weight_decay: 0.01
