"""How much of each published OpenAPI document Doorward guards, at what cost, and how faithfully."""
