"""The one denoising loop, its samplers, and the hooks through which a watermark steers it."""
