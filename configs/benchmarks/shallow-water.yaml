# Shallow water on the sphere, in steps of an hour. Every network gets the same time.
data: {prognostic: [z, u, v], validation: 0.02}
step: {climate: false}
model: {width: 32, depth: 3, inner_latitudes: 44}
stages: [{loss: l2}]
minutes: 2
batch: 2
learning_rate: 0.006
weight_decay: 0.01
