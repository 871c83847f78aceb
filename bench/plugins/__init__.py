"""Users' own methods: loading their files, and the digests by which an edit is seen."""
