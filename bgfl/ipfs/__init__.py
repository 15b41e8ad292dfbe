"""Put and get by CID: verified, bounded and sealed."""
