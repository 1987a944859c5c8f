"""The planar benchmarks of neural operators: Burgers, Darcy and Navier-Stokes."""
