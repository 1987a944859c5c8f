# Navier-Stokes at viscosity 1e-3, one unit of time in each step.
data: {validation: 0.02, start: 2001-01-11}
model: {arch: fno, width: 32, depth: 4, modes: 10, position: false, norm: false, inner_points: 24}
steps: 6000
batch: 8
learning_rate: 0.006
weight_decay: 0.01
