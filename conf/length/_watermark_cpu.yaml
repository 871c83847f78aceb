defaults: [_t64_b32]
