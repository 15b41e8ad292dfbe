"""The gateway's own process: the bundled chain's one sequencer, in front of Anvil."""
