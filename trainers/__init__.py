"""Masked-diffusion fine-tuning, and the variants that a scenario needs."""
