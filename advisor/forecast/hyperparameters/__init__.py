"""How the loss depends on learning rate, weight decay, batch size and dropout, at every scale."""
