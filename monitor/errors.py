"""The one exception that users see."""


class UserError(Exception):
    """A mistake that the user can mend. Its text names the file, line and cause."""
