# Navier-Stokes at viscosity 1e-3: forty times at once, from the first ten.
data: {validation: 0.02, given: 10}
model: {arch: fno, width: 20, depth: 4, modes: 6, norm: false, inner_points: 16}
steps: 2500
batch: 2
learning_rate: 0.006
weight_decay: 0.01
