"""The real binary and an endpoint for it to call, for checks made with other people's clients."""
