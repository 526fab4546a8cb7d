"""Ways to look at a graph and its gradients."""
