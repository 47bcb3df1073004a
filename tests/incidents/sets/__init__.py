"""Each package here is a set of incidents, with the programs that only it uses."""
