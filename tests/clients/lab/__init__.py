"""A network in miniature, inside a namespace with no way out, for attacks on the egress guard."""
