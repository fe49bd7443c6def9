"""Fixed linear maps along the spatial axes: upsampling, adaptive pooling, reflection."""
