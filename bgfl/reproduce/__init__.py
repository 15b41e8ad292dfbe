"""The papers' experiments, on the real chain and IPFS. Each paper's module has `reproduce(study)`."""
