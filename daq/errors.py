"""Errors that a user can act on, sorted by what they can do about them."""


class PropbenchError(Exception):
    """Printed without a traceback, so the message names both the cause and the remedy."""


class InputError(PropbenchError):
    """A file or an option is wrong: correct it and try again."""


class DeviceError(PropbenchError):
    """A port, a device or the daemon does not answer: check the bench."""


class StoreError(PropbenchError):
    """A stored file is damaged, too new or cannot be written: check the disk."""


class RefusedError(PropbenchError):
    """The request is well formed, but unsafe or meaningless in the present state."""
