defaults: [t256_b32]
