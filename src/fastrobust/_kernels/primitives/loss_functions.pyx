"""The Python side of the enums that loss_functions.pxd declares."""
