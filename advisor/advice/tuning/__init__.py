"""Advice on learning rate, weight decay, batch size and dropout."""
