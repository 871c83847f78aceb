"""The one denoising loop, and the stage that stores what it generates."""
