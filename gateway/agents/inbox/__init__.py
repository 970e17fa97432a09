"""What people see of agents' work, and what they can do about it."""
