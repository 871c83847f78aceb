cache: dual
threshold: 0.9
