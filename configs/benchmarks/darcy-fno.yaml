# Darcy's law at 85x85.
data: {validation: 0.02, symmetries: [mirror, transpose]}
model: {arch: fno, width: 24, depth: 5, modes: 12}
steps: 6000
batch: 4
learning_rate: 0.01
weight_decay: 0.01
