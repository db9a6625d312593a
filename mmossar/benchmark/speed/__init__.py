"""Training speed beside a peer, for ``mmossar speed``."""
