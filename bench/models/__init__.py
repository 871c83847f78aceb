"""Model families behind one denoiser interface."""
