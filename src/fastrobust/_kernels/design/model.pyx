"""The Python side of the enums that model.pxd declares."""
