defaults: [t64_b32]
