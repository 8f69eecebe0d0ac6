"""What the operator says of the cluster: hosts, ports, switches and limits."""
