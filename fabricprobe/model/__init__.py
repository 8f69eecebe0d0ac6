"""The few frozen types that every layer shares."""


class InputError(Exception):
    """Bad input or usage. The message is one line that names the cause."""
