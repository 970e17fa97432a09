"""The gateway. Its modules are private: use the `doorward` command and the HTTP routes."""
