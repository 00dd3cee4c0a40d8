"""What the command line's inspect, verify, bench and run do."""
