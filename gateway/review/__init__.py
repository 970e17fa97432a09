"""The reviewer's tools that read a policy beside real rows and records. None runs a handler."""
