# The same tokens as the published samplers. Every other mode changes the output.
cache: none
threshold: null
