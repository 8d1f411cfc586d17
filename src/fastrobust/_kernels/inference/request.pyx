"""The Python side of the enum that request.pxd declares."""
