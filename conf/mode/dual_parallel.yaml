# The dual cache together with parallel decoding.
cache: dual
threshold: 0.9
