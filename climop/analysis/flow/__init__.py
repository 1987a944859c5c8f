"""What the analyses of vortices share: inputs, differences, points, tracks and graphs."""
