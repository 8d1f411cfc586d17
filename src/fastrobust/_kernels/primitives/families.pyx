"""The Python side of the enums that families.pxd declares."""
