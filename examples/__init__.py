"""A small agent, a scripted model for it to talk to, and the demo that records them."""
