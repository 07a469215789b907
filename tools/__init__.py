"""Development tools that hold sassopt against NVIDIA's. The product does not use them."""
