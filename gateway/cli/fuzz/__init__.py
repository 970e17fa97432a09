"""`doorward fuzz`: schemathesis against a scratch gateway that runs a policy folder."""
