"""The mixture of round Gaussians and uniform noise: fitting it, and labelling rows by it."""
